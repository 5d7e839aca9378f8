"""Algorithm 1 of Barbareschi and Barone: put the samples that are likeliest to flip first."""

import numpy as np


def impurity(likelihoods: np.ndarray) -> np.ndarray:
    """Gini impurity of each row, from 0 (one class is certain) to 1 (all are alike)."""
    classes = likelihoods.shape[1]
    return classes / (classes - 1) * (1 - np.square(likelihoods).sum(axis=1))


def rank_samples(likelihoods: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """The misclassified samples by rising impurity, then the others by falling impurity."""
    impurities = impurity(likelihoods)
    # Samples that tie come in a fixed random order, since files are often sorted by class.
    shuffled = np.random.default_rng(0).permutation(len(correct))
    return np.lexsort((shuffled, np.where(correct, -impurities, impurities), correct))
