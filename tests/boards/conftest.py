import os

import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from axcgen.data.reading import load_samples
from axcgen.models import load_model
from axcgen.options import ModelOptions
from axcgen.point import Point


@pytest.fixture(scope="session")
def iris():
    """In whole millimetres, shuffled by a stride."""
    X, y = load_iris(return_X_y=True)
    order = [at * 37 % 150 for at in range(150)]
    return (X[order] * 10).round(), y[order]


@pytest.fixture(scope="session")
def tree(iris):
    return DecisionTreeClassifier(max_depth=2, random_state=0).fit(*iris)


@pytest.fixture(scope="session")
def point(iris, tree):
    samples = load_samples(*iris)
    design = load_model(tree, ModelOptions()).for_samples(samples, ModelOptions())
    return Point(design, {"id": "p01", "cost": 10}, design.encode(samples))


@pytest.fixture
def mock_program(tmp_path, monkeypatch):
    """Puts a shell script on PATH."""
    folder = tmp_path / "mock programs"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def install(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return install


@pytest.fixture
def board_file(tmp_path):
    """An iCEBreaker that claims to have fewer LUTs."""

    def write(luts):
        path = tmp_path / "small.toml"
        path.write_text(
            'platform = "icebreaker.ICEBreakerPlatform"\ndevice = ["--up5k", "--package", "sg48"]\n'
            f"capacity = {{ luts = {luts}, flip_flops = 5280, brams = 30, dsps = 8 }}\n"
            'programmer = ["iceprog", "{name}.bin"]\n'
        )
        return path

    return write
