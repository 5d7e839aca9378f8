"""Where a point's accuracy and energy go: by class, feature and layer, and in its scores."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from axcgen.run import Run


class ClassRow(NamedTuple):
    name: str
    rows: int
    recall: float  # percent
    change: float  # from the exact design's, in points


class FeatureRow(NamedTuple):
    name: str
    comparators: int
    compared_bits: int  # from the top; no threshold or table depends on those below
    bits: int


class LayerRow(NamedTuple):
    name: str
    macs: int
    multiplier: str
    swapped: bool
    # In percent of all the exact design's multiplier energy.
    exact_energy: float
    energy: float
    error: float  # percent; see `unexplained`


def class_rows(run: Run) -> dict[str, list[ClassRow]]:
    """By point, for each class among the held-out rows; for a kernel, for each output."""
    answers, labels, exact = run.evidence["answers"], run.evidence.get("labels"), run.design("exact")
    if labels is None:
        names = [str(name) for name in exact.signature.output_names]  # type: ignore[attr-defined]
        counts = np.full(len(names), len(answers["exact"]))
    else:
        names, counts = list(map(str, exact.classes)), np.bincount(labels, minlength=len(exact.classes))

    def recalls(point: str) -> np.ndarray:
        given = answers[point]
        hits = given.sum(0) if labels is None else np.bincount(labels, given == labels, len(names))
        return 100 * hits / np.maximum(counts, 1)

    def rows_of(own: np.ndarray) -> list[ClassRow]:
        figures = zip(names, counts.tolist(), own.tolist(), (own - exact_recalls).tolist(), strict=True)
        return [row for row in map(ClassRow._make, figures) if row.rows]

    exact_recalls = recalls("exact")
    return {point["id"]: rows_of(recalls(point["id"])) for point in run.front}


def feature_rows(run: Run) -> dict[str, list[FeatureRow]]:
    """By point of a forest, for each feature that it reads, the most read first."""
    if run.summary["kind"] != "forest":
        return {}
    return {point["id"]: _features_of(run.design(point["id"])) for point in run.front}


def _features_of(forest: Any) -> list[FeatureRow]:
    columns = forest.word.columns
    counts = np.bincount(forest.feature, minlength=len(columns))
    # A bit for each that some threshold has set. A set of categories needs the lowest too.
    masks = np.zeros(len(columns), np.uint64)
    np.bitwise_or.at(masks, forest.feature, forest.cut | (forest.set_row >= 0))
    read = counts > 0
    for feature, lowest_bit in forest.bits_read().items():
        masks[feature] |= np.uint64(1 << lowest_bit)
        read[feature] = True
    rows = [
        FeatureRow(column.name, count, column.bits + 1 - ((mask & -mask).bit_length() or 1), column.bits)
        for column, count, mask in compress(zip(columns, counts.tolist(), masks.tolist(), strict=True), read)
    ]
    return sorted(rows, key=lambda row: -row.comparators)


def layer_rows(run: Run) -> dict[str, list[LayerRow]]:
    """By point, for each layer that multiplies. Errors are measured on the samples that the run keeps."""
    if "layers" not in run.front[-1]:
        return {}
    exact: Any = run.design("exact")
    expected, exact_energies = exact.layer_outputs(run.stimulus), _energies(exact, run.front[-1])
    rows: dict[str, list[LayerRow]] = {}
    for point in run.front:
        design: Any = run.design(point["id"])
        outputs, energies = design.layer_outputs(run.stimulus), _energies(design, point)
        shares = 100 * np.stack([exact_energies, energies], 1) / exact_energies.sum()
        rows[point["id"]] = [
            LayerRow(
                *(layer[field] for field in ("name", "macs", "multiplier", "swapped")),
                *share,  # type: ignore[call-arg]
                unexplained(expected[layer["name"]], outputs[layer["name"]]),
            )
            for layer, share in zip(point["layers"], shares.tolist(), strict=True)
        ]
    return rows


def unexplained(exact: np.ndarray, approximate: np.ndarray) -> float:
    """The RMS error in percent of the exact tensor's spread, after the best gain and offset.

    A fitted network may rescale a tensor on purpose, so its raw codes can't be compared.
    """
    if np.array_equal(exact, approximate):
        return 0.0
    (spread, shared), (_, own) = np.cov(exact.ravel(), approximate.ravel())
    return 100 * float(np.sqrt(max(1 - shared**2 / (spread * own), 0))) if spread * own else 100.0


def perturbations(run: Run) -> dict[str, np.ndarray]:
    """By approximate point, each sample's mean absolute change in the class probabilities."""
    scores = run.evidence["scores"]

    def likelihoods(name: str) -> np.ndarray:
        design: Any = run.design(name)
        return design.likelihoods(scores[name])

    exact = likelihoods("exact")
    return {point["id"]: np.abs(likelihoods(point["id"]) - exact).mean(1) for point in run.front[:-1]}


def _energies(network: Any, point: dict[str, Any]) -> np.ndarray:
    """Each layer's MACs times its multiplier's power: the paper's figures if the front used them."""
    from axcgen.multipliers.catalog import estimated, multiplier_set

    multipliers = tuple(layer.multiplier for layer in network.convolutions)
    powers, paper = estimated(multipliers).power, multiplier_set("paper")
    if point["cost_source"] == "published" and set(multipliers) <= set(paper.multipliers):
        powers = paper.power[[paper.multipliers.index(each) for each in multipliers]]
    return powers * [layer["macs"] for layer in point["layers"]]
