import pytest

from axcgen.models import load_model
from axcgen.options import ModelOptions


@pytest.fixture(scope="session")
def lenet(shared):
    return load_model(shared / "tflite" / "lenet5.tflite", ModelOptions())
