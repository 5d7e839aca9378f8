import json
import pickle
import re
import zipfile

import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from axcgen.data.samples import Samples
from axcgen.errors import InputError
from axcgen.models import MAX_FILE_BYTES, load_model
from axcgen.options import ModelOptions

X = np.random.default_rng(0).normal(size=(90, 3))
y = np.digitize(X[:, 0] + X[:, 1], [-0.5, 0.5])
SMALL = {"n_estimators": 2, "n_jobs": 1}


def load(source):
    return load_model(source, ModelOptions())


MODELS = {
    "not fitted": lambda: RandomForestClassifier(),
    "XGBClassifier is not fitted": lambda: xgboost.XGBClassifier(),
    "LGBMClassifier is not fitted": lambda: lightgbm.LGBMClassifier(),
    "regressor .RandomForestRegressor": lambda: RandomForestRegressor(2).fit(X, y),
    "reg:squarederror": lambda: xgboost.XGBRegressor(**SMALL).fit(X, y).get_booster(),
    "regressor or ranker .regression": lambda: lightgbm.LGBMRegressor(verbose=-1, **SMALL).fit(X, y).booster_,
    "2 label columns": lambda: DecisionTreeClassifier().fit(X, np.c_[y, y]),
    "predicts 2 label": lambda: xgboost.XGBClassifier(**SMALL).fit(X, np.c_[y > 0, y > 1]),
    "single class": lambda: DecisionTreeClassifier().fit(X, 0 * y),
    "LogisticRegression; it takes": lambda: LogisticRegression().fit(X, y),
    "init=": lambda: GradientBoostingClassifier(n_estimators=1, init=LogisticRegression()).fit(X, y),
    "gblinear": lambda: xgboost.XGBClassifier(booster="gblinear", **SMALL).fit(X, y),
    "takes 0 for a missing": lambda: xgboost.XGBClassifier(missing=0, **SMALL).fit(X, y),
    "linear_tree": lambda: lightgbm.LGBMClassifier(linear_tree=True, verbose=-1, **SMALL).fit(X, y),
    "PCA": lambda: make_pipeline(PCA(), DecisionTreeClassifier()).fit(X, y),
}


@pytest.mark.parametrize("cause", MODELS)
def test_models_that_are_refused(cause):
    with pytest.raises(InputError, match=cause):
        load(MODELS[cause]())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("absent.pmml", None, "no such model file"),
        ("empty.skops", b"", "empty"),
        ("model.docx", b"x", "ends in one of"),
        ("model.skops", b"text", "not a zip"),
        ("model.json", b"[]", "save_model"),
        ("model.json", b"[" * 100_000, "nested too deeply"),
        ("model.txt", b"1,2,3\n", "LightGBM"),
        ("model.ubj", b"{L" + (1).to_bytes(8) + b"a[$d#L" + (1 << 60).to_bytes(8), "doesn't hold the size"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_files_that_are_refused(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load(tmp_path / name)


def test_a_huge_file_is_not_read(tmp_path):
    with (tmp_path / "model.json").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        load(tmp_path / "model.json")


def test_a_pickle_is_opened_only_when_trusted(tmp_path):
    class LeavesAMark:
        def __reduce__(self):
            return (tmp_path / "mark").touch, ()

    (tmp_path / "model.pkl").write_bytes(pickle.dumps(LeavesAMark()))
    with pytest.raises(InputError, match="--trust-pickle"):
        load(tmp_path / "model.pkl")
    assert not (tmp_path / "mark").exists()


def test_skops_with_a_function_is_refused(tmp_path):
    skops.io.dump(
        make_pipeline(FunctionTransformer(json.dumps), DecisionTreeClassifier()), tmp_path / "m.skops"
    )
    with pytest.raises(InputError, match=r"json\.dumps"):
        load(tmp_path / "m.skops")


@pytest.fixture(scope="module")
def originals(tmp_path_factory, shared):
    folder = tmp_path_factory.mktemp("models")
    skops.io.dump(RandomForestClassifier(2, max_depth=2, random_state=0).fit(X, y), folder / "forest.skops")
    boosted = xgboost.XGBClassifier(max_depth=2, **SMALL).fit(X, y)
    boosted.save_model(folder / "xgboost.json")
    boosted.save_model(folder / "xgboost.ubj")
    lightgbm.LGBMClassifier(verbose=-1, **SMALL).fit(X, y).booster_.save_model(folder / "lightgbm.txt")
    return {path.name: path for path in [*folder.iterdir(), *shared.glob("forests/pmml/*.pmml")]}


FILES = ["forest.skops", "xgboost.json", "xgboost.ubj", "lightgbm.txt"]
FILES += ["dmg_tree_golf.pmml", "dmg_weighted_majority_vote.pmml", "xgboost_iris.pmml"]
NUMBERS = [b"-1", b"0", b"1", b"7", b"99999999999", b"1e999", b"NaN", b"", b"x"]


@st.composite
def damaged(draw, content):
    random = draw(st.randoms(use_true_random=True))
    at, kind = random.randrange(len(content)), random.randrange(6)
    numbers = list(re.finditer(rb"\d[\d.]*", content))
    if kind == 0:
        return content[:at]
    if kind == 1:
        return content[:at] + content[at + random.randint(1, 60) :]
    if kind == 2 or not numbers:
        return content[:at] + random.randbytes(1) + content[at + 1 :]
    found = random.choice(numbers)
    return content[: found.start()] + random.choice(NUMBERS) + content[found.end() :]


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=40)
@given(data=st.data())
def test_a_damaged_file_gives_a_design_or_one_line(originals, tmp_path_factory, name, data):
    path = tmp_path_factory.getbasetemp() / name
    if name.endswith(".skops"):
        # Damage to the archive itself would only ever fail its checksum.
        with zipfile.ZipFile(originals[name]) as whole, zipfile.ZipFile(path, "w") as broken:
            victim = data.draw(st.integers(0, len(whole.namelist()) - 1))
            for at, member in enumerate(whole.namelist()):
                content = whole.read(member)
                broken.writestr(member, data.draw(damaged(content)) if at == victim else content)
    else:
        path.write_bytes(data.draw(damaged(originals[name].read_bytes())))
    try:
        design = load(path)
    except InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
        return
    rows = Samples(values=np.resize(X, (20, design.features.count)))
    assert design.scores(design.encode(rows)).shape == (20, len(design.classes))
