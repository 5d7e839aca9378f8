import sys
from importlib import import_module, util

import pytest

from axcgen.models import load_model
from axcgen.options import ModelOptions
from tests.conftest import ROOT, skip_unless


@pytest.fixture(scope="module")
def torch():
    # Where the test set-up puts PyTorch's CPU build.
    sys.path.append(folder := str(ROOT / ".tools" / "torch"))
    try:
        skip_unless(util.find_spec("torch"), "needs PyTorch")
        yield import_module("torch")
    finally:
        sys.path.remove(folder)


@pytest.fixture(scope="session")
def lenet(shared):
    return load_model(shared / "tflite" / "lenet5.tflite", ModelOptions())
