"""Faults that users of similar tools have met. scikit-learn, the emulator and the Verilog must all agree."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from axcgen.errors import InputError
from tests.forests.samples import exact_point


def assert_all_agree(estimator, X, word_from=None, **circuit):
    point = exact_point(estimator, X if word_from is None else word_from)
    assert point.predict(X).tolist() == estimator.predict(X).tolist()
    result = point.simulate(X, simulator="icarus", **circuit)
    assert (result["rows"], result["mismatches"]) == (len(X), 0)
    return point


def test_every_score_of_three_classes():
    X, y = load_iris(return_X_y=True)
    forest = RandomForestClassifier(3, max_depth=2, random_state=0).fit(X, y)
    point = assert_all_agree(forest, X, scores=True)
    np.testing.assert_allclose(point.scores(X) * point.design.unit, forest.predict_proba(X), atol=5e-7)


def test_values_at_and_beside_thresholds():
    rng = np.random.default_rng(0)
    X = np.stack([rng.normal(-1, 1, 200), rng.integers(0, 2, 200), rng.choice([-1.0, 1.0], 200) / 3], axis=1)
    tree = DecisionTreeClassifier(max_depth=6, random_state=0).fit(
        X, (X[:, 2] > 0) * 2 + rng.integers(0, 2, 200)
    )
    assert 0.0 in tree.tree_.threshold
    probes = []
    for node in np.flatnonzero(tree.tree_.feature >= 0):
        at, near = tree.tree_.threshold[node], np.float32(tree.tree_.threshold[node])
        row = X[tree.decision_path(X)[:, node].nonzero()[0][0]]
        for value in (
            at,
            np.nextafter(at, 9),
            near,
            np.nextafter(near, 9),
            np.nextafter(near, -9),
            -0.0,
            0.0,
        ):
            probes.append(np.where(np.arange(3) == tree.tree_.feature[node], value, row))
    assert_all_agree(tree, np.array(probes))


def test_probabilities_are_averaged_not_voted():
    X = np.array([[0], [1]])
    forest = RandomForestClassifier(3, min_samples_split=9, bootstrap=False).fit(X, [0, 1])
    for tree, leaf in zip(forest.estimators_, ([0.6, 0.4], [0.6, 0.4], [0, 1]), strict=True):
        tree.tree_.value[0, 0] = leaf
    assert assert_all_agree(forest, X).predict(X).tolist() == [1, 1]


def test_tied_votes_go_to_the_first_class():
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(260, 3)), rng.integers(0, 3, 260)
    forest = ExtraTreesClassifier(2, random_state=0).fit(X[:30], y[:30])
    assert (forest.predict_proba(X).max(axis=1) == 0.5).sum() > 50
    assert_all_agree(forest, X)


def test_split_on_the_last_of_300_features():
    X = np.random.default_rng(0).integers(0, 99, (40, 300))
    assert_all_agree(DecisionTreeClassifier().fit(X, X[:, -1] > 50), X)


def test_chain_of_30_splits_is_small():
    X = np.arange(31)[:, None]
    tree = DecisionTreeClassifier().fit(X, X[:, 0] % 2)
    assert tree.get_depth() == 30
    assert assert_all_agree(tree, X).synth()["luts"] < 20


def test_1500_stumps():
    X, y = load_iris(return_X_y=True)
    stumps = RandomForestClassifier(1500, max_depth=1, random_state=0).fit(X[:100], y[:100])
    assert_all_agree(stumps, X[::10])


@pytest.mark.parametrize("gaps_in_training", [True, False])
def test_nan_goes_where_scikit_learn_sends_it(gaps_in_training):
    X, y = load_iris(return_X_y=True)
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)
    forest = RandomForestClassifier(3, random_state=0).fit(gappy if gaps_in_training else X, y)
    assert_all_agree(forest, gappy, word_from=X)


def test_wide_input_is_compared_on_all_bits_and_saturates():
    tree = DecisionTreeClassifier().fit([[2], [4]], [0, 1])
    X = np.array([[3], [4], [256], [16383], [163830], [-256]])
    point = assert_all_agree(tree, X, word_from=X[:4])
    assert point.design.word.columns[0].type == "u16"


def test_word_holds_a_threshold_beyond_the_data():
    tree = DecisionTreeClassifier().fit([[255], [256]], [0, 1])
    assert_all_agree(tree, np.array([[255], [256], [2550]]), word_from=np.array([[1]]))


def test_large_integers_round_as_float32_does():
    X = 2**24 + np.arange(-3, 12)[:, None]
    assert_all_agree(DecisionTreeClassifier().fit(X, X[:, 0] // 4 % 2), X)


def test_columns_are_taken_by_name():
    X, y = load_iris(return_X_y=True, as_frame=True)
    forest = RandomForestClassifier(3, random_state=0).fit(X, y)
    reordered = pd.DataFrame(X[X.columns[::-1]])
    assert exact_point(forest, reordered).predict(reordered).tolist() == forest.predict(X).tolist()


def test_fraction_in_an_integer_column_is_refused():
    point = exact_point(DecisionTreeClassifier().fit([[2], [4]], [0, 1]), np.array([[2]]))
    with pytest.raises(InputError, match=r"can't hold 3\.2"):
        point.predict(np.array([[3.2]]))


def test_fixed_point_input_keeps_rows_away_from_thresholds():
    X, y = load_iris(return_X_y=True)
    tree = DecisionTreeClassifier(random_state=0).fit(X, y)
    point = exact_point(tree, X, input="fixed:9")
    assert point.predict(X).tolist() == tree.predict(X).tolist()
    assert point.simulate(X, simulator="icarus")["mismatches"] == 0
    first = point.rtl().manifest["features"][0]
    assert (first["bits"], first["offset"], first["scale"]) == (9, 4.3, pytest.approx(3.6 / 511))
