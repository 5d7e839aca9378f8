import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

import axcgen

NAMES = ["<script>document.title='ran'</script>", "=1+1", '"><img src=x>', "$a_b$", "猫"]


@pytest.fixture(scope="session")
def digits():
    """The forest, and its search and held-out rows. The classes have awkward names."""
    X, y = load_digits(n_class=len(NAMES), return_X_y=True)
    y = np.array(NAMES)[y]
    forest = RandomForestClassifier(3, max_depth=4, random_state=0).fit(X[::3], y[::3])
    return forest, (X[1::3], y[1::3]), (X[2::3], y[2::3])


@pytest.fixture(scope="session")
def forest_run(digits, tmp_path_factory):
    forest, search, heldout = digits
    folder = tmp_path_factory.mktemp("runs") / "<b>my $run$"
    options = {"method": "paper", "population": 8, "generations": 2, "max_loss": 10, "jobs": 1}
    return axcgen.explore(*search, model=forest, test=heldout, output=folder, **options)


@pytest.fixture(scope="session")
def network_run(shared):
    with np.load(shared / "images/mnist_test.npz") as images:
        X, y = images["x"][:400], images["y"][:400]
    options = {"method": "paper", "population": 6, "generations": 2, "max_loss": 20, "jobs": 1}
    return axcgen.explore(X, y, model=shared / "tflite/lenet5.tflite", scale="1/255", **options)


@pytest.fixture(scope="session")
def kernel_run():
    declared = axcgen.kernel(x=axcgen.unsigned(5, shape=2))(lambda x: {"<i>sum": x[0] + x[1], "first": x[0]})
    return axcgen.explore(model=declared, alpha=3, population=4, generations=1, jobs=1)
