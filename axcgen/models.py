"""Picks the importer for a model file or a fitted object."""

from importlib import import_module
from pathlib import Path

import numpy as np

from axcgen.data.unpacking import blaming, content_of
from axcgen.design import Model
from axcgen.errors import InputError
from axcgen.options import ModelOptions

MAX_FILE_BYTES = 512 << 20

# Each module has `read(path, options) -> Model`.
_READERS = {
    ".skops": "axcgen.estimator_files",
    ".pkl": "axcgen.estimator_files",
    ".pickle": "axcgen.estimator_files",
    ".joblib": "axcgen.estimator_files",
    ".pmml": "axcgen.forests.importers.pmml",
    ".xml": "axcgen.forests.importers.pmml",
    ".json": "axcgen.forests.importers.xgboost_trees",
    ".ubj": "axcgen.forests.importers.xgboost_trees",
    ".txt": "axcgen.forests.importers.lightgbm_trees",
    ".lgb": "axcgen.forests.importers.lightgbm_trees",
    ".tflite": "axcgen.networks.importers.tflite",
    ".onnx": "axcgen.networks.importers.onnx",
    ".py": "axcgen.kernels.loading",
}
# By the name of a class that the object is an instance of. Each module has `convert(estimator) -> Model`.
_CONVERTERS = {
    "DecisionTreeClassifier": "axcgen.forests.importers.sklearn_forests",
    "RandomForestClassifier": "axcgen.forests.importers.sklearn_forests",
    "ExtraTreesClassifier": "axcgen.forests.importers.sklearn_forests",
    "GradientBoostingClassifier": "axcgen.forests.importers.sklearn_boosting",
    "HistGradientBoostingClassifier": "axcgen.forests.importers.sklearn_boosting",
    "XGBClassifier": "axcgen.forests.importers.xgboost_trees",
    "xgboost.core.Booster": "axcgen.forests.importers.xgboost_trees",
    "LGBMClassifier": "axcgen.forests.importers.lightgbm_trees",
    "lightgbm.basic.Booster": "axcgen.forests.importers.lightgbm_trees",
    "MLPClassifier": "axcgen.networks.importers.sklearn_mlp",
    "Pipeline": "axcgen.forests.importers.pipelines",
}


def load_model(source: object, options: ModelOptions) -> Model:
    if isinstance(source, str | Path):
        return _read(Path(source), options)
    if hasattr(source, "for_samples"):
        return source  # type: ignore[return-value]
    return convert_estimator(source)


def convert_estimator(estimator: object) -> Model:
    estimator = getattr(estimator, "best_estimator_", estimator)
    for cls in type(estimator).__mro__:
        if module := _CONVERTERS.get(cls.__name__) or _CONVERTERS.get(f"{cls.__module__}.{cls.__name__}"):
            return import_module(module).convert(estimator)
    name = type(estimator).__name__
    if "Regressor" in name or name == "LinearRegression":
        raise InputError(f"the model is a regressor ({name}); axcgen takes classifiers only")
    raise InputError(f"axcgen can't import a {name}; it takes {', '.join(_CONVERTERS)}")


def _read(path: Path, options: ModelOptions) -> Model:
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
    suffix = path.suffix.lower()
    if suffix in (".model", ".bin", ".bst"):  # Both boosting libraries' users write these.
        suffix = ".txt" if content_of(path, 4) == b"tree" else ".json"
    if suffix not in _READERS:
        raise InputError(f"{path}: a model file ends in one of {', '.join(_READERS)}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    reader = import_module(_READERS[suffix])
    # A damaged number ends in a refusal, which NumPy's warnings would only clutter.
    with blaming(path, "a model"), np.errstate(all="ignore"):
        return reader.read(path, options)
