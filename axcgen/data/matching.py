"""Decides which of a table's columns are the features, in what order, and which is the label."""

import logging
import re
from collections.abc import Callable, Sequence

from axcgen.data.samples import Features
from axcgen.errors import InputError

LABEL_NAMES = ("class", "label", "target")
# What libraries call the columns of a bare array.
_MADE_UP_NAME = re.compile(r"(x|X|f|V|Column_|feature_?)?\d+")
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda name: "".join(name.casefold().split()),
    # LightGBM turns a name's spaces into underscores, and R turns its punctuation into dots.
    lambda name: re.sub(r"[\W_]", "", name.casefold()),
)

log = logging.getLogger("axcgen")


def pick_columns(
    names: Sequence[str] | None,
    usable: Sequence[int],
    features: Features | None,
    label: str | None,
    *,
    has_label: bool | None,
) -> tuple[list[int], int | None]:
    """The features' positions and the label's, among `usable`. `has_label` is None if it may have one."""
    by_name = _features_by_name(names, features)
    spare = [at for at in usable if at not in set(by_name or ())] if by_name else list(usable)
    label_at = None
    if has_label is not False:
        label_at = _named_label(names, spare, features, label, needed=bool(has_label))
        room_for_label = by_name is not None or features is None or len(spare) > features.count
        if label_at is None and spare and room_for_label and (has_label or features is not None):
            label_at = spare[-1]
    if has_label and label_at is None:
        raise InputError("no column is left for the labels once the model's features are taken")
    if has_label and label_at is not None and label is None:
        title = repr(names[label_at]) if names else f"number {label_at + 1}"
        log.info(f"Labels are taken from column {title}; --label picks another.")

    spare = [at for at in spare if at != label_at]
    if by_name is not None:
        if names and spare:
            log.info(f"The model doesn't read {_listed([names[at] for at in spare])}.")
        return by_name, label_at
    if features is not None and len(spare) != features.count:
        beside = "" if label_at is None else " beside its labels"
        raise InputError(f"the model takes {features.count} features, but the data has {len(spare)}{beside}")
    if not spare:
        raise InputError("the data has no feature columns")
    if names and features is None:
        for at in spare:
            find_column(names[at], names, spare)
    return spare, label_at


def find_column(name: str, names: Sequence[str], among: Sequence[int]) -> int | None:
    """The column of that name, or else the only one that differs from it in case, spacing or marks."""
    if names.count(name) == 1 and names.index(name) in among:
        return names.index(name)
    for spell in _SPELLINGS:
        wanted = spell(name)
        found = [at for at in among if spell(names[at]) == wanted]
        if len(found) > 1:
            raise InputError(f"columns {found[0] + 1} and {found[1] + 1} are both named {name!r}; rename one")
        if found:
            return found[0]
    return None


def _features_by_name(names: Sequence[str] | None, features: Features | None) -> list[int] | None:
    if names is None or features is None or features.names is None:
        return None
    wanted = set(features.names)
    everywhere = range(len(names))
    # A column that bears one feature's exact name can't stand in for another.
    unclaimed = [at for at in everywhere if names[at] not in wanted]
    found = [find_column(name, names, everywhere if name in names else unclaimed) for name in features.names]
    positions = [at for at in found if at is not None]
    if len(set(positions)) == len(found):
        return positions
    if not positions and any(all(map(_MADE_UP_NAME.fullmatch, side)) for side in (wanted, names[:-1])):
        return None
    absent = [n for n, at in zip(features.names, found, strict=True) if at is None or found.count(at) > 1]
    raise InputError(f"the data lacks the model's feature {_listed(absent)}; it has {_listed(names)}")


def _named_label(
    names: Sequence[str] | None, spare: list[int], features: Features | None, label: str | None, needed: bool
) -> int | None:
    if label is not None:
        found = find_column(label, names, spare) if names else None
        if found is None and label.isdecimal() and int(label) - 1 in spare:
            found = int(label) - 1
        if found is None:
            choice = _listed([names[at] for at in spare]) if names else f"a number from 1 to {len(spare)}"
            raise InputError(
                f"--label {label!r} names no column that can hold labels; the choice is {choice}"
            )
        return found
    if features and features.label:
        if names and (found := find_column(features.label, names, spare)) is not None:
            return found
        # A run remembers --label, which may be a column's number.
        if (
            features.label.isdecimal()
            and int(features.label) - 1 in spare
            and (names or len(spare) > features.count)
        ):
            return int(features.label) - 1
    if names is None:
        return None
    usual = [at for at in spare if names[at].strip().casefold() in LABEL_NAMES]
    if len(usual) > 1 and needed:
        both = _listed([names[at] for at in usual])
        raise InputError(f"the data has more than one label column: {both}; pick one with --label")
    return usual[0] if usual else None


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:6]) + (", ..." if len(names) > 6 else "") or "none"
