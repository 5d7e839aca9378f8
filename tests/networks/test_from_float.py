"""Float models on the whole way from explore to a simulated circuit."""

import runpy

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import axcgen
from tests.conftest import ROOT

SHORT = {"population": 4, "generations": 2, "jobs": 1}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_pytorch_example(torch, tmp_path):
    torch.set_num_threads(1)
    model = runpy.run_path(ROOT / "examples" / "pytorch_digits.py")["main"](tmp_path)
    files = {"model": tmp_path / "model.onnx", "train": tmp_path / "train.npz"}
    run = axcgen.explore(tmp_path / "data.npz", **files, scale="1/16", **SHORT)
    images = np.load(tmp_path / "data.npz")["x"]
    own = model(torch.tensor(images).permute(0, 3, 1, 2) / 16).argmax(1).numpy()
    assert np.mean(run.point("exact").predict(images) == own) > 0.99
    assert run.figures("loss:2")["cost"] < 0.4
    assert run.point("loss:2").simulate(images[:2], scores=True)["mismatches"] == 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_mlp_behind_a_scaler(tmp_path):
    X, y = load_wine(return_X_y=True)
    names = np.array(["barolo", "grignolino", "barbera"])[y]
    model = make_pipeline(StandardScaler(), MLPClassifier(8, solver="lbfgs", random_state=0))
    model.fit(X[::2], names[::2])
    axcgen.explore(X[1::2], names[1::2], model=model, output=tmp_path / "run", **SHORT)
    run = axcgen.open_run(tmp_path / "run")
    assert abs(run.summary["facts"]["lost by quantising to int8"]) < 5
    assert np.mean(run.point("exact").predict(X) == model.predict(X)) > 0.98
    cheapest = run.point(run.front[0]["id"])
    assert run.front[0]["cost"] < 0.4 and np.mean(cheapest.predict(X) == names) > 0.85
    assert cheapest.simulate(X[:4], scores=True)["mismatches"] == 0
