"""A tree ensemble as plain arrays: shared comparators, trees, and integer votes that add up to scores."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from axcgen.data.samples import Features, Label, Samples
from axcgen.data.word import InputWord
from axcgen.design import Circuit
from axcgen.options import CircuitOptions, ModelOptions
from axcgen.storage import stored

LEAF = -1
NO_SET = -1
NO_INPUT = -1


@stored("forest.tables")
@dataclass(frozen=True, kw_only=True, eq=False)
class Tables:
    """Look-up tables between a forest's comparators and its trees, each sized for one LUT.

    Signals are numbered: the comparators, then these bits of the input word, then the tables.
    """

    bit_feature: np.ndarray  # int32
    bit_place: np.ndarray  # int32: in the feature's code
    inputs: np.ndarray  # int32, tables x most inputs: earlier signals, then NO_INPUT
    contents: np.ndarray  # uint64: bit i is the output when the inputs, first lowest, spell i

    def levels(self, comparators: int) -> np.ndarray:
        """For each signal, the most tables on a path to it, itself included."""
        first = comparators + len(self.bit_place)
        levels = [0] * first
        for inputs in self.inputs.tolist():
            levels.append(1 + max((levels[signal] for signal in inputs if signal != NO_INPUT), default=0))
        return np.array(levels, np.int64)


@stored("forest.forest")
@dataclass(frozen=True, kw_only=True, eq=False)
class Forest:
    """Averaged, boosted and hard-voting ensembles differ only in their votes.

    A class's score is its `bias` plus its vote from the leaf that each tree reaches.
    """

    kind: ClassVar[str] = "forest"

    word: InputWord
    classes: tuple[Label, ...]

    # One entry a comparator. It sends a row right if the feature's key is at least `cut`, or, where it
    # has a row of `sets`, if the key's entry there is true. A missing value has the highest key, and so
    # goes right unless `missing_left`.
    feature: np.ndarray  # int32
    cut: np.ndarray  # uint64
    missing_left: np.ndarray  # bool
    set_row: np.ndarray  # int32, or NO_SET
    sets: np.ndarray  # bool, sets x category codes; a code past the last column goes right

    # One entry a node, in preorder, so that a split's left child follows it.
    test: np.ndarray  # int32: a comparator or another signal of `tables`, or LEAF
    link: np.ndarray  # int32: a split's right child, or a leaf's row of `votes`
    roots: np.ndarray  # int32: each tree's first node

    votes: np.ndarray  # int64, rows x classes
    bias: np.ndarray  # int64, classes
    # What one step of a score is worth: a probability, or a logit if `boosted`.
    unit: float
    boosted: bool = False
    # Ties go to the class that was voted for first. Scores are then multiplied by trees + 1, and gain
    # the number of trees from the class's first vote to the end.
    earliest_vote_wins: bool = False
    # How the design was made: "exact", "approximated" from the user's trees, or "distilled" from them.
    origin: str = "exact"
    tables: Tables | None = None

    @property
    def features(self) -> Features:
        return self.word.features

    def for_samples(self, samples: Samples, options: ModelOptions) -> "Forest":
        from axcgen.forests.input_types import fit_input_word

        return fit_input_word(self, [samples], options)

    def encode(self, samples: Samples) -> np.ndarray:
        return self.word.encode(samples)

    def scores(self, codes: np.ndarray, jobs: int | None = None) -> np.ndarray:
        from axcgen.forests.emulator import forest_scores

        return forest_scores(self, codes, jobs)

    def likelihoods(self, scores: np.ndarray) -> np.ndarray:
        """The class probabilities that `scores` stand for."""
        if self.earliest_vote_wins:
            scores = scores // (len(self.roots) + 1)
        weights = scores * self.unit
        if self.boosted:
            weights = np.exp(weights - weights.max(axis=1, keepdims=True))
        weights = np.maximum(weights, 1e-300)
        return weights / weights.sum(axis=1, keepdims=True)

    def beats(self, codes: np.ndarray) -> np.ndarray:
        return self.word.beats(codes)

    def circuit(self, options: CircuitOptions) -> Circuit:
        from axcgen.forests.circuit import forest_circuit

        return forest_circuit(self, options)

    def bits_read(self) -> dict[int, int]:
        """For each feature that the tables read directly, the lowest bit that they do."""
        if self.tables is None:
            return {}
        return dict(
            sorted(zip(self.tables.bit_feature.tolist(), self.tables.bit_place.tolist(), strict=True))[::-1]
        )

    def describe(self) -> dict[str, Any]:
        from axcgen.forests.circuit import logic_depth

        sizes = {"trees": len(self.roots), "leaves": int((self.test == LEAF).sum())}
        if self.tables is not None:
            sizes = {"tables": len(self.tables.contents)}
        if len(self.cut) or self.tables is None:
            sizes["comparators"] = len(self.cut)
        singular = {"trees": "tree", "leaves": "leaf", "tables": "table", "comparators": "comparator"}
        summary = ", ".join(f"{size} {singular[name] if size == 1 else name}" for name, size in sizes.items())
        return sizes | {"origin": self.origin, "logic_depth": logic_depth(self), "summary": summary}
