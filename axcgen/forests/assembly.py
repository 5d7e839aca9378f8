"""Builds an exact `Forest` from trees as importers find them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from axcgen.data.samples import Label
from axcgen.data.word import InputWord
from axcgen.errors import InputError
from axcgen.forests.design import LEAF, NO_SET, Forest

# Each leaf is off by half a step at most, so two mean probabilities drift apart by less than 1e-6.
PROBABILITY_STEPS = 1 << 20
SCORE_TOLERANCE = 1e-6


@dataclass(frozen=True, kw_only=True)
class Tree:
    """One entry a node, in any order but with the root first. A leaf's `left` is negative.

    A split sends a row left if its value, in the column's float type, is at most `threshold`; or, for
    a node in `left_sets`, if the entry for its category's code is true. That array ends with the
    entry for any other category.
    """

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    value: np.ndarray  # nodes x classes; only leaves are read
    left_sets: dict[int, np.ndarray] = field(default_factory=dict)


def assemble(
    word: InputWord,
    classes: Sequence[Label],
    trees: Sequence[Tree],
    *,
    boosted: bool = False,
    bias: np.ndarray | None = None,
    earliest_vote_wins: bool = False,
    second_wins_ties: bool = False,
) -> Forest:
    """`word` has float columns, of the type in which the model's tool compares, and category columns.

    Leaf values are probabilities or vote weights of at most 1, to be averaged; or if `boosted`, logits
    to be added to `bias`. Two classes' scores then drift apart by `SCORE_TOLERANCE` at most.
    """
    if len(classes) < 2:
        raise InputError("the model has a single class; it needs two or more")
    if not trees:
        raise InputError("the model has no trees")
    orders = [preorder(tree) for tree in trees]
    roots = np.cumsum([0] + [len(order) for order in orders])

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name)[order] for tree, order in zip(trees, orders, strict=True)])

    is_split = joined("left") >= 0
    link = np.empty(roots[-1], np.int32)
    set_row = np.full(roots[-1], NO_SET, np.int32)
    sets: dict[bytes, int] = {}
    width = 1 + max(len(column.categories or ()) for column in word.columns)
    for tree, order, root in zip(trees, orders, roots, strict=False):
        place = np.zeros(len(tree.left), np.int32)
        place[order] = root + np.arange(len(order))
        link[root : root + len(order)] = place[np.where(tree.left[order] < 0, 0, tree.right[order])]
        for node, goes_left in tree.left_sets.items():
            if node == 0 or place[node]:
                goes_right = np.pad(~goes_left, (0, width - len(goes_left)), constant_values=True)
                set_row[place[node]] = sets.setdefault(goes_right.tobytes(), len(sets))

    feature = joined("feature")[is_split]
    if ((feature < 0) | (feature >= len(word.columns))).any():
        raise InputError("the model is damaged: a split reads a feature that doesn't exist")
    cut = _cuts(word, feature, joined("threshold")[is_split], set_row[is_split] == NO_SET)
    test = np.full(roots[-1], LEAF, np.int32)
    test[is_split], comparators = distinct_rows(
        feature, set_row[is_split], cut, joined("missing_left")[is_split]
    )

    steps = 2.0 ** np.ceil(np.log2((len(trees) + 1) / SCORE_TOLERANCE)) if boosted else PROBABILITY_STEPS
    leaf_values = [tree.value[order[tree.left[order] < 0]] for tree, order in zip(trees, orders, strict=True)]
    values = np.concatenate([*leaf_values, [np.zeros(len(classes)) if bias is None else bias]])
    if not np.abs(values).max() * steps * (len(trees) + 1) ** (1 + earliest_vote_wins) < 2.0**61:
        raise InputError("the model has a leaf value that is too large, or not a number")
    votes = np.rint(values * steps).astype(np.int64)
    votes[-1, 1] += second_wins_ties
    common = max(int(np.gcd.reduce(votes, axis=None)), 1)
    link[~is_split], vote_columns = distinct_rows(*(votes[:-1] // common).T)

    return Forest(
        word=word,
        classes=tuple(classes),
        feature=comparators[0].astype(np.int32),
        set_row=comparators[1],
        cut=comparators[2],
        missing_left=comparators[3].astype(bool),
        sets=np.frombuffer(b"".join(sets), bool).reshape(len(sets), width).copy(),
        test=test,
        link=link,
        roots=roots[:-1].astype(np.int32),
        votes=np.stack(vote_columns, axis=1),
        bias=votes[-1] // common,
        unit=float(common / steps / (1 if boosted else len(trees))),
        boosted=boosted,
        earliest_vote_wins=earliest_vote_wins,
    )


def distinct_rows(*columns: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each row's place among the distinct rows, and the columns of those, sorted by the first."""
    order = np.lexsort(columns[::-1])
    is_new = np.arange(len(order)) == 0
    for column in columns:
        is_new[1:] |= column[order[1:]] != column[order[:-1]]
    places = np.empty(len(order), np.int32)
    places[order] = np.cumsum(is_new) - 1
    return places, [column[order[is_new]] for column in columns]


def preorder(tree: Tree) -> np.ndarray:
    left, right = tree.left.tolist(), tree.right.tolist()
    order: list[int] = []
    seen = bytearray(len(left))
    pending = [0]
    while pending:
        node = pending.pop()
        if not 0 <= node < len(left) or seen[node]:
            raise InputError("the model is damaged: its nodes don't form a tree")
        seen[node] = True
        order.append(node)
        if left[node] >= 0:
            pending += right[node], left[node]
    return np.array(order)


def _cuts(word: InputWord, feature: np.ndarray, threshold: np.ndarray, is_numeric: np.ndarray) -> np.ndarray:
    """The lowest key whose value is above each threshold."""
    if np.isnan(threshold[is_numeric]).any():
        raise InputError("the model is damaged: a threshold is not a number")
    cut = np.zeros(len(feature), np.uint64)
    for column in {column.bits: column for column in word.columns if column.number == "float"}.values():
        alike = np.array([other.type == column.type for other in word.columns])[feature] & is_numeric
        with np.errstate(over="ignore"):
            nearest = threshold[alike].astype(f"f{column.bits // 8}")
        # Rounding a threshold up would send the value that it lands on the wrong way.
        below = np.where(nearest > threshold[alike], np.nextafter(nearest, -np.inf), nearest)
        # Adding zero turns -0.0 into 0.0, whose key is higher, so that both go left.
        cut[alike] = column.keys_of(below + 0.0) + 1
    if (is_numeric & (cut == 0)).any():
        raise InputError("the model is damaged: a category is compared with a threshold")
    return cut
