"""The input word of a model as it is imported: floats of its tool's type, and categories."""

from collections.abc import Mapping, Sequence

from axcgen.data.word import Column, InputWord
from axcgen.errors import InputError

MAX_FEATURES = 100_000
MAX_CATEGORIES = 65_000


def float_word(
    count: int,
    names: Sequence[str] | None,
    bits: int,
    categories: Mapping[int, Sequence[object]] | None = None,
) -> InputWord:
    if not 0 < count <= MAX_FEATURES:
        raise InputError(f"the model has {count:,} features; it must have 1 to {MAX_FEATURES:,}")
    if names is not None and len(names) != count:
        raise InputError(f"the model is damaged: it has {count} features, but names {len(names)}")
    categories = categories or {}
    columns = [
        category_column(name, categories[at])
        if at in categories
        else Column(name=name, number="float", bits=bits)
        for at, name in enumerate([f"x{at}" for at in range(count)] if names is None else map(str, names))
    ]
    return InputWord(tuple(columns), named=names is not None)


def category_column(name: str, categories: Sequence[object]) -> Column:
    if len(categories) > MAX_CATEGORIES:
        raise InputError(f"{name!r} has {len(categories):,} categories; the limit is {MAX_CATEGORIES:,}")
    return Column.of_categories(name, tuple(map(str, categories)))
