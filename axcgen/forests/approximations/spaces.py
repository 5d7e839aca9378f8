"""The two search spaces over forests: the paper's, and the default one."""

from collections.abc import Sequence
from copy import copy

import numpy as np
import xxhash

from axcgen.forests.approximations.levels import (
    PRUNING_PRICES,
    ROUNDING_TOLERANCES,
    VOTE_STEPS,
    fitted_source,
    truncating_source,
)
from axcgen.forests.approximations.rewrite import LEFT_OUT, rewrite
from axcgen.forests.design import Forest
from axcgen.storage import digest

_REWRITTEN = ("feature", "cut", "missing_left", "set_row", "test", "link", "roots", "votes")


class _ForestSpace:
    def identity(self, design: Forest) -> str:
        if design.tables is not None:
            return digest(design)
        arrays = [getattr(design, name).tobytes() for name in (*_REWRITTEN, "bias")]
        return xxhash.xxh3_64_hexdigest(b"|".join(arrays))


def _rewritten(forest: Forest, arrays: tuple[np.ndarray, ...], **changes: object) -> Forest:
    """As `dataclasses.replace` does, in a fraction of its time."""
    made = object.__new__(Forest)
    made.__dict__.update(forest.__dict__, **dict(zip(_REWRITTEN, arrays, strict=True)), **changes)
    return made


class PaperSpace(_ForestSpace):
    """A gene for each feature: how many low bits to drop from it and from its thresholds."""

    def __init__(self, exact: Forest, has_gaps: np.ndarray) -> None:
        self._exact = exact
        self._source = truncating_source(exact, has_gaps)
        self._unpruned = np.zeros(len(exact.roots), np.int64)
        columns = exact.word.columns
        # Of a float, the paper drops bits of the significand only.
        self.upper = np.array(
            [{"float32": 23, "float64": 52}.get(column.type, column.bits) for column in columns]
        )
        for at, column in enumerate(columns):
            cuts = exact.cut[exact.feature == at]
            if column.categories is not None or not len(cuts):
                self.upper[at] = 0
            elif column.number == "unsigned":
                self.upper[at] = min(int(cuts.max()).bit_length(), column.bits)

    def first_population(self, size: int, rng: np.random.Generator) -> np.ndarray:
        # Uniform genes would nearly all lose too much, so each member scatters around a depth of its own.
        depth = np.linspace(0.3, 0.95, size)[:, None] + rng.normal(0, 0.08, (size, len(self.upper)))
        return np.rint(depth.clip(0, 1) * self.upper).astype(np.int64)

    def design(self, genes: np.ndarray) -> Forest:
        exact = self._exact
        arrays = rewrite(self._source, genes, self._unpruned, exact.link, exact.votes)
        return _rewritten(exact, arrays, origin="approximated")


# The default space's genes: these, then one for each feature, then one for each tree.
_BASE, _TREE_COUNT, _PRUNING, _VOTES, _PRECISION = range(5)
_GLOBAL_GENES = 5
# A feature's or a tree's gene shifts the global level by this much; a tree's last value leaves it out.
_PRECISION_SHIFTS = np.array([-4, -2, 0, 2, 4, 8])
_PRUNING_SHIFTS = np.array([-4, -2, 0, 2, 4, 0])
_NEUTRAL = 2
_MOST_TREE_GENES = 64


class DefaultSpace(_ForestSpace):
    """Picks a distilled forest as it is, or else the trees, pruning, votes and precision of the user's.

    Each comparator is rounded as far as its feature's level of tolerance lets it be, so the
    precision is set comparator by comparator with few genes, which the search rows can't overfit.
    """

    def __init__(self, exact: Forest, has_gaps: np.ndarray, keys: np.ndarray) -> None:
        """The paths of the rows `keys` tell what matters."""
        self._exact, self._features = exact, len(exact.word.columns)
        self._distilled: Sequence[Forest] = ()
        trees = len(exact.roots)
        tree_genes, count_levels = min(trees, _MOST_TREE_GENES), min(trees, 24)
        counts = np.maximum(np.geomspace(trees, 1, count_levels).round(), np.arange(count_levels, 0, -1))
        self._tree_counts = counts.astype(int)
        self._tree_genes = _GLOBAL_GENES + self._features + np.arange(trees) % tree_genes
        self._source, self._votes = fitted_source(exact, has_gaps, keys)
        levels = [1, count_levels, len(PRUNING_PRICES), len(VOTE_STEPS), len(ROUNDING_TOLERANCES)]
        levels += [len(_PRECISION_SHIFTS)] * self._features + [len(_PRUNING_SHIFTS)] * tree_genes
        self.upper = np.array(levels) - 1
        self._precisions = _shifted(len(ROUNDING_TOLERANCES), _PRECISION_SHIFTS)
        self._prunings = _shifted(len(PRUNING_PRICES), _PRUNING_SHIFTS)
        self._prunings[:, -1] = LEFT_OUT

    def with_distilled(self, distilled: Sequence[Forest]) -> "DefaultSpace":
        """`distilled` runs from dear to cheap."""
        wider = copy(self)
        wider._distilled, wider.upper = distilled, np.append(len(distilled), self.upper[1:])
        return wider

    def first_population(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Random approximations of the user's forest, and each distilled forest as it is."""
        own, distilled = 4 * size, len(self._distilled)
        genes = np.full((own + distilled, len(self.upper)), _NEUTRAL, np.int64)
        genes[:, :_GLOBAL_GENES] = 0
        harshness = np.linspace(0.1, 1, own)[:, None] * rng.uniform(0.2, 1.1, (own, _GLOBAL_GENES - 1))
        genes[:own, 1:_GLOBAL_GENES] = np.rint(harshness.clip(0, 1) * self.upper[1:_GLOBAL_GENES])
        genes[own // 4 : own, _VOTES] = rng.integers(len(VOTE_STEPS) // 2, len(VOTE_STEPS), own - own // 4)
        genes[own:, _BASE] = np.arange(distilled) + 1
        return genes

    def design(self, genes: np.ndarray) -> Forest:
        which, count, pruning_level, width, precision_level = genes[:_GLOBAL_GENES].tolist()
        if which:
            return self._distilled[which - 1]
        forest, most_trees = self._exact, self._tree_counts[count]
        precision = self._precisions[precision_level][genes[_GLOBAL_GENES : _GLOBAL_GENES + self._features]]
        pruning = self._prunings[pruning_level][genes[self._tree_genes]]
        kept = (pruning != LEFT_OUT).nonzero()[0]
        if len(kept) > most_trees:
            pruning[kept[most_trees:]] = LEFT_OUT
        elif not len(kept):
            pruning[0] = pruning_level
        # Of a lone tree's votes only the winner matters.
        votes = self._votes[-1 if min(len(kept), most_trees) <= 1 and not forest.boosted else width]
        arrays = rewrite(self._source, precision, pruning, votes.row, votes.table)
        bias, unit = forest.bias, forest.unit * votes.step
        if forest.boosted:
            offsets = np.where((pruning != LEFT_OUT)[:, None], votes.kept, votes.left_out).sum(axis=0) + bias
            bias = np.rint((offsets - offsets.min()) / votes.step).astype(np.int64)
        else:
            unit *= len(pruning) / len(arrays[-2])
        return _rewritten(
            forest, arrays, bias=bias, unit=unit, earliest_vote_wins=False, origin="approximated"
        )


def _shifted(levels: int, shifts: np.ndarray) -> np.ndarray:
    """Global levels x shifts."""
    return np.clip(np.arange(levels)[:, None] + shifts, 0, levels - 1)
