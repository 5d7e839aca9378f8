"""Every distinct design that a search has scored."""

from typing import Any

import numpy as np

from axcgen.search.fronts import non_dominated

FIGURES = ("estimated_loss", "loss", "disagreement", "excess", "rows")


class Archive:
    """`entries[:len(self)]` has a record a design. It is confirmed once its "rows" are all there are."""

    def __init__(
        self, genes: int, weights: np.ndarray, rows: int, disagreement_weight: float, max_cost: float
    ) -> None:
        fields: list[Any] = [(name, np.float64) for name in (*FIGURES, "cost", "steering")]
        self.entries = np.zeros(
            1024, [*fields, ("terms", np.float64, len(weights)), ("genes", np.int32, genes)]
        )
        self.index_of: dict[str, int] = {}
        self.identities: list[str] = []
        # The feasible designs that no other beats in both cost and steering.
        self.front = np.zeros(0, np.int64)
        self._weights, self._rows = weights, rows
        self._disagreement_weight, self._max_cost = disagreement_weight, max_cost

    def __len__(self) -> int:
        return len(self.identities)

    def add(self, identities: list[str], genes: np.ndarray, terms: Any, figures: Any) -> np.ndarray:
        new = np.arange(len(self), len(self) + len(identities))
        while len(self) + len(new) > len(self.entries):
            self.entries = np.concatenate([self.entries, np.zeros_like(self.entries)])
        if len(new):
            self.index_of.update(zip(identities, new.tolist(), strict=True))
            self.identities += identities
            self.entries["genes"][new], self.entries["terms"][new] = genes, terms
            self.entries["cost"][new] = (self.entries["terms"][new] * self._weights).sum(axis=1)
            self.update(new, figures)
        return new

    def update(self, indices: np.ndarray, figures: Any) -> None:
        """`figures` has a row for each index, in the order of `FIGURES`."""
        columns = dict(zip(FIGURES, np.asarray(figures, np.float64).T, strict=True))
        columns["steering"] = columns["loss"] + self._disagreement_weight * (
            columns["disagreement"] - columns["loss"]
        )
        for name, column in columns.items():
            self.entries[name][indices] = column

    def figures(self, indices: np.ndarray) -> np.ndarray:
        return np.stack([self.entries[name][indices] for name in FIGURES], axis=1)

    def violation(self, indices: np.ndarray) -> np.ndarray:
        """Above zero for a design that loses or costs too much."""
        return self.entries["excess"][indices] + np.maximum(
            self.entries["cost"][indices] / self._max_cost - 1, 0
        )

    def is_confirmed(self, indices: np.ndarray) -> np.ndarray:
        return self.entries["rows"][indices] == self._rows

    def front_among(self, indices: np.ndarray) -> np.ndarray:
        feasible = indices[self.violation(indices) <= 0]
        return feasible[non_dominated(self.entries["cost"][feasible], self.entries["steering"][feasible])]

    def trusted(self) -> np.ndarray:
        """The designs that are confirmed and feasible."""
        everything = np.arange(len(self))
        return everything[self.is_confirmed(everything) & (self.violation(everything) <= 0)]

    def reprice(self, weights: np.ndarray) -> None:
        self._weights = weights
        self.entries["cost"] = (self.entries["terms"] * weights).sum(axis=1)
        self.front = self.front_among(self.trusted())
