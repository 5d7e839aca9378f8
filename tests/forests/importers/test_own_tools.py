"""Each importer's design equals the tool that made the model, is saved and loaded, and simulates."""

import shutil
from functools import cache

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

from axcgen import storage
from axcgen.data.reading import load_samples
from axcgen.forests.design import NO_SET
from axcgen.models import load_model
from axcgen.options import ModelOptions
from axcgen.point import Point
from tests.conftest import skip_unless

NUMBERS = ["wide", "count", "flag", "sparse"]


def table(rows, seed, gaps, categories):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "wide": random.normal(-3, 1e3, rows),
            "colour": random.choice(["red", "green", "blue", "?", "grey"], rows),
            "count": random.integers(-4, 9, rows).astype(float),
            "flag": random.integers(2, size=rows).astype(float),
            "size": random.choice([3, 7, 40], rows),
            "sparse": random.normal(size=rows) * random.integers(2, size=rows),
        }
    )
    signal = X.wide / 1e3 + X["count"] / 4 - X.flag + 2 * (X["sparse"] == 0) + random.normal(size=rows) / 2
    signal += 2 * X.colour.isin(["red", "?"]) - (X["size"] == 7)
    if gaps:
        for name in ("wide", "sparse", "colour"):
            X.loc[random.random(rows) < 0.15, name] = np.nan
    X = X.astype({"colour": "category", "size": "category"}) if categories else X[NUMBERS]
    return X, signal.rank(pct=True).to_numpy()


def xgb(**options):
    return xgboost.XGBClassifier(n_estimators=4, max_depth=3, n_jobs=1, enable_categorical=True, **options)


def lgbm(**options):
    small = {"n_estimators": 4, "num_leaves": 7, "min_data_per_group": 5, "cat_smooth": 1}
    return lightgbm.LGBMClassifier(n_jobs=1, verbose=-1, **small, **options)


def forest():
    return RandomForestClassifier(4, max_depth=4, random_state=0)


def encoded(encoder):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (encoder, ["size", "colour"]), (numbers, ["sparse", "wide"]), sparse_threshold=0
    )
    return make_pipeline(columns, forest())


# The model, its number of classes, whether it takes missing values and categories, and its file's ending.
CASES = {
    "tree": (DecisionTreeClassifier(max_depth=5, random_state=0), 3, True, False, ".skops"),
    "forest": (forest(), 3, True, False, ".joblib"),
    "extra trees": (ExtraTreesClassifier(3, max_depth=4, random_state=0), 2, True, False, ".skops"),
    "grid search": (GridSearchCV(forest(), {"max_depth": [2]}, cv=2), 2, False, False, ".pkl"),
    "boosting": (GradientBoostingClassifier(n_estimators=3), 3, False, False, ".skops"),
    "boosting binary": (GradientBoostingClassifier(n_estimators=3), 2, False, False, None),
    "boosting exponential": (
        GradientBoostingClassifier(n_estimators=3, loss="exponential"),
        2,
        False,
        False,
        None,
    ),
    "histograms": (HistGradientBoostingClassifier(max_iter=3, max_depth=4), 3, True, True, ".skops"),
    "histograms binary": (HistGradientBoostingClassifier(max_iter=3, max_depth=4), 2, True, False, None),
    "xgboost": (xgb(), 3, True, True, ".json"),
    "xgboost binary": (xgb(max_cat_to_onehot=1), 2, True, True, ".ubj"),
    "xgboost dart": (xgb(booster="dart", rate_drop=0.5), 3, True, False, ".ubj"),
    "xgboost parallel": (xgb(num_parallel_tree=2, subsample=0.6), 3, True, False, ".skops"),
    "xgboost vectors": (xgb(multi_strategy="multi_output_tree"), 3, True, False, ".json"),
    "lightgbm": (lgbm(), 3, True, True, ".txt"),
    "lightgbm binary": (lgbm(sigmoid=0.7), 2, False, False, ".skops"),
    "lightgbm zeros": (lgbm(zero_as_missing=True), 2, True, True, ".txt"),
    "lightgbm forest": (lgbm(boosting_type="rf", subsample=0.6, subsample_freq=1), 3, True, False, ".txt"),
    "standard scaler": (make_pipeline(StandardScaler(), forest()), 3, True, False, ".skops"),
    "two scalers": (make_pipeline(RobustScaler(), MinMaxScaler(clip=True), xgb()), 2, True, False, None),
    "max scaler": (
        make_pipeline(MaxAbsScaler(), HistGradientBoostingClassifier(max_iter=2)),
        2,
        True,
        False,
        None,
    ),
    "one-hot": (encoded(OneHotEncoder(handle_unknown="ignore")), 3, True, True, ".skops"),
    "ordinal": (encoded(OrdinalEncoder()), 2, True, True, None),
}


@cache
def fitted(case):
    model, classes, gaps, categories, _ = CASES[case]
    X, rank = table(400, 0, gaps, categories)
    model.fit(X, np.minimum(rank**2 * classes, classes - 1).astype(int))
    design = load_model(model, ModelOptions())
    return model, design, at_the_cuts(design, table(300, 1, gaps, categories)[0])


def at_the_cuts(design, X):
    """Adds rows with the values on both sides of every comparator, and the doubles next to those."""
    parts = [X]
    for at, column in enumerate(design.word.columns):
        cuts = design.cut[(design.feature == at) & (design.set_row == NO_SET)]
        cuts = cuts[cuts <= column.key_range[1]]
        if len(cuts):
            values = column.values_of(np.concatenate([cuts - np.uint64(1), cuts]))
            values = values[np.abs(values) < 1e30]
            values = np.concatenate(
                [values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf), [-0.0]]
            )
            values = np.repeat(values, 10)
            parts.append(
                X.sample(len(values), replace=True, random_state=at).assign(**{X.columns[at]: values})
            )
    return pd.concat(parts, ignore_index=True)


def scores_of(design, X):
    return design.scores(design.encode(load_samples(X, features=design.features, need_labels=False)))


@pytest.mark.parametrize("case", CASES)
def test_design_equals_its_tool(case):
    model, design, X = fitted(case)
    scores, expected = scores_of(design, X), model.predict_proba(X)
    np.testing.assert_allclose(design.likelihoods(scores), expected, atol=1e-6, rtol=0)
    best_two = np.sort(expected)[:, -2:]
    clear = best_two[:, 1] - best_two[:, 0] > 1e-6
    assert (np.array(design.classes)[scores.argmax(axis=1)] == model.predict(X))[clear].all()
    assert clear.mean() > 0.9


@pytest.mark.parametrize("case", [case for case in CASES if CASES[case][-1]])
def test_files_give_the_same_design(case, tmp_path):
    model, design, X = fitted(case)
    path = tmp_path / f"a model{CASES[case][-1]}"
    if path.suffix == ".skops":
        skops.io.dump(model, path)
    elif path.suffix in (".joblib", ".pkl"):
        joblib.dump(model, path)
    else:
        getattr(model, "booster_", model).save_model(path)
    X.to_csv(tmp_path / "rows.csv", index=False)
    restored = storage.loads(storage.dumps(load_model(path, ModelOptions(trust_pickle=True))))
    assert restored.classes == design.classes
    np.testing.assert_array_equal(scores_of(restored, tmp_path / "rows.csv"), scores_of(design, X))


@pytest.mark.parametrize(
    "case", ["forest", "boosting binary", "histograms", "xgboost binary", "lightgbm zeros", "one-hot"]
)
def test_circuit_equals_the_design(case):
    skip_unless(shutil.which("iverilog"), "needs Icarus Verilog")
    _, design, X = fitted(case)
    rows = X.sample(150, random_state=0)
    design = design.for_samples(
        load_samples(rows, features=design.features, need_labels=False), ModelOptions()
    )
    result = Point(design, {"id": "exact"}, np.zeros(0)).simulate(rows, simulator="icarus", scores=True)
    assert (result["rows"], result["mismatches"]) == (150, 0)


def test_categories_reach_the_comparators():
    for case, (_, _, _, categories, _) in CASES.items():
        assert (fitted(case)[1].set_row != NO_SET).any() == categories, case


@pytest.mark.parametrize("case", ["histograms", "lightgbm", "one-hot"])
def test_unseen_category(case):
    model, design, X = fitted(case)
    X = X.assign(colour=X.colour.cat.rename_categories({"red": "pink"}))
    np.testing.assert_allclose(design.likelihoods(scores_of(design, X)), model.predict_proba(X), atol=1e-6)


def test_categories_by_code():
    X, rank = table(400, 0, True, False)
    X = X.assign(count=X["count"] + 4).to_numpy()
    rows = np.concatenate([X, X + np.array([0, 9, 0, 0]), X - np.array([0, 9, 0, 0])])
    for model in (
        xgb(feature_types=["q", "c", "q", "q"]).fit(X, rank > 0.5),
        lgbm().fit(X, rank > 0.5, categorical_feature=[1]),
    ):
        design = load_model(model, ModelOptions())
        assert len(design.sets)
        np.testing.assert_allclose(
            design.likelihoods(scores_of(design, rows)), model.predict_proba(rows), atol=1e-6
        )


def test_early_stopping_follows_the_object_that_was_saved(tmp_path):
    X, rank = table(300, 0, False, False)
    model = xgb(early_stopping_rounds=2).fit(X, rank > 0.5, eval_set=[(X, rank < 0.5)], verbose=False)
    model.save_model(tmp_path / "classifier.json")
    model.get_booster().save_model(tmp_path / "booster.json")
    stopped, whole = model.predict_proba(X)[:, 1], model.get_booster().predict(xgboost.DMatrix(X))
    assert np.abs(stopped - whole).max() > 0.01
    sources = [model, tmp_path / "classifier.json", model.get_booster(), tmp_path / "booster.json"]
    for source, expected in zip(sources, [stopped, stopped, whole, whole], strict=True):
        design = load_model(source, ModelOptions())
        np.testing.assert_allclose(design.likelihoods(scores_of(design, X))[:, 1], expected, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        xgb(objective="binary:logitraw"),
        xgb(objective="binary:hinge"),
        xgb(objective="multi:softmax", num_class=3),
        lgbm(objective="multiclassova"),
    ],
    ids=lambda model: model.objective,
)
def test_other_objectives(model):
    X, rank = table(300, 0, False, False)
    model.fit(X, (rank * (1.99 if "binary" in model.objective else 2.99)).astype(int))
    np.testing.assert_array_equal(
        scores_of(load_model(model, ModelOptions()), X).argmax(axis=1), model.predict(X)
    )


@pytest.mark.parametrize(
    "model",
    [
        forest(),
        GradientBoostingClassifier(n_estimators=2),
        HistGradientBoostingClassifier(max_iter=2),
        xgb(),
        lgbm(),
    ],
)
def test_a_tie_goes_as_in_the_tool(model):
    X, y = np.zeros((40, 1)), np.arange(40) % 2
    if hasattr(model, "bootstrap"):
        model.set_params(bootstrap=False)
    assert (model.fit(X, y).predict_proba(X) == 0.5).all()
    assert scores_of(load_model(model, ModelOptions()), X)[0].argmax() == model.predict(X)[0]
