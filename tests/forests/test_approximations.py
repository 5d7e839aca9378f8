import copy

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

from axcgen.forests.approximations.spaces import DefaultSpace, PaperSpace
from axcgen.forests.cost import LUT_WEIGHTS, cost_terms
from axcgen.forests.design import LEAF
from tests.forests.samples import exact_point, random_forest

X, y = load_wine(return_X_y=True)
X = (X - X.mean(axis=0)).astype(np.float32)
FOREST = RandomForestClassifier(5, random_state=0).fit(X, y)


@given(st.lists(st.integers(0, 23), min_size=13, max_size=13))
def test_dropping_bits_equals_clearing_them_in_scikit_learn(drops):
    masks = (0xFFFFFFFF << np.array(drops)).astype(np.uint32)
    cleared = copy.deepcopy(FOREST)
    for tree in (estimator.tree_ for estimator in cleared.estimators_):
        nearest = tree.threshold.astype(np.float32)
        below = np.where(nearest > tree.threshold, np.nextafter(nearest, np.float32("-inf")), nearest)
        tree.threshold[:] = (below.view(np.uint32) & masks[tree.feature]).view(np.float32)
    point = exact_point(FOREST, X)
    design = PaperSpace(point.design, np.zeros(13, bool)).design(np.array(drops))
    expected = cleared.predict_proba((X.view(np.uint32) & masks).view(np.float32))
    np.testing.assert_allclose(design.scores(point.codes(X)) * design.unit, expected, atol=1e-6)


@given(st.integers(0, 10_000))
def test_dropping_no_bits_changes_no_score(seed):
    forest, samples = random_forest(seed)
    keys = forest.encode(samples)
    design = PaperSpace(forest, np.ones(5, bool)).design(np.zeros(5, np.int64))
    np.testing.assert_array_equal(design.scores(keys), forest.scores(keys))


@given(st.integers(0, 10_000))
def test_any_genes_give_a_tidy_forest(seed):
    forest, samples = random_forest(seed)
    space = DefaultSpace(forest, np.ones(5, bool), forest.encode(samples))
    design = space.design(np.random.default_rng(seed).integers(space.upper + 1))
    splits = np.flatnonzero(design.test != LEAF)
    assert len(design.test) == 2 * len(splits) + len(design.roots)
    assert set(design.test[splits]) == set(range(len(design.cut)))
    comparators = zip(design.feature, design.cut, design.missing_left, design.set_row, strict=True)
    assert len(set(comparators)) == len(design.cut)
    assert not any(
        design.test[node + 1] == design.test[node + 2] == LEAF
        and design.link[node + 1] == design.link[node + 2]
        for node in splits
    )


@given(st.integers(0, 10_000))
def test_mildest_genes_only_narrow_the_votes(seed):
    forest, samples = random_forest(seed)
    keys = forest.encode(samples)
    space = DefaultSpace(forest, np.ones(5, bool), keys)
    design = space.design(np.zeros_like(space.upper))
    assert (design.scores(keys).argmax(axis=1) == samples.labels).mean() > (
        0.2 if forest.earliest_vote_wins else 0.85
    )


def test_each_approximation_saves_luts():
    point = exact_point(FOREST, X)
    space = DefaultSpace(point.design, np.zeros(13, bool), point.codes(X))
    mild = np.where(np.arange(len(space.upper)) < 5, 0, 2)

    def luts(genes):
        return cost_terms(space.design(genes)) @ LUT_WEIGHTS

    for gene in range(1, 5):
        assert luts(np.where(np.arange(len(mild)) == gene, space.upper, mild)) < 0.9 * luts(mild)
