"""How much each row counts towards an accuracy."""

import numpy as np


def row_weights(labels: np.ndarray, metric: str) -> np.ndarray | None:
    """None if all rows count alike. Otherwise each class counts alike, and the weights average 1."""
    if metric == "accuracy":
        return None
    counts = np.bincount(labels)
    return len(labels) / np.count_nonzero(counts) / counts[labels]
