"""A design's figures on rows that the search never saw."""

from typing import Any

import numpy as np

from axcgen.search.metrics import row_weights

_Z_95 = 1.96


def heldout_figures(
    answers: np.ndarray, exact_answers: np.ndarray, labels: np.ndarray, metric: str
) -> dict[str, Any]:
    """In percent. "heldout_margin" is half the width of the loss's 95% confidence interval."""
    rows = len(labels)
    credit, exact_credit = (
        (given == labels).reshape(rows, -1).mean(axis=1) for given in (answers, exact_answers)
    )
    flips, weights = exact_credit - credit, row_weights(labels, metric)
    credit, lost = (credit, flips) if weights is None else (credit * weights, flips * weights)
    # Rows are paired. One made-up flip keeps the interval honest when there are few (Agresti and Min).
    variance = (np.square(lost).sum() + 1 - lost.sum() ** 2 / (rows + 2)) / (rows + 2) ** 2
    figures = {
        "heldout_accuracy": 100 * float(credit.sum()) / rows,
        "heldout_loss": 100 * float(lost.sum()) / rows,
        "heldout_margin": 100 * _Z_95 * float(np.sqrt(variance)),
    }
    if labels.dtype != bool:
        counts = np.maximum(np.bincount(labels), 1)
        figures["agreement"] = 100 * float((answers == exact_answers).mean())
        figures["worst_recall_loss"] = 100 * max(float((np.bincount(labels, flips) / counts).max()), 0.0)
    return figures
