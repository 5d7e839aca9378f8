"""Fitted scikit-learn objects in files: .skops, which holds no code, and pickles, which may."""

import warnings
from pathlib import Path

from axcgen.data.unpacking import MAX_UNPACKED_BYTES, check_archive
from axcgen.design import Model
from axcgen.errors import InputError
from axcgen.models import convert_estimator
from axcgen.options import ModelOptions

# Beyond what skops trusts by itself. It distrusts trees because predicting with a crafted one can
# crash; the importers only read their arrays, and check them.
_TRUSTED_TYPES = [
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRFClassifier",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "collections.OrderedDict",
    "numpy.dtype",
    # HistGradientBoosting keeps these two for its categories. Neither is ever called.
    "functools.partial",
    "sklearn.utils.validation.check_array",
]


def read(path: Path, options: ModelOptions) -> Model:
    from sklearn.exceptions import InconsistentVersionWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InconsistentVersionWarning)
        estimator = _load_skops(path) if path.suffix.lower() == ".skops" else _load_pickle(path, options)
    return convert_estimator(estimator)


def _load_skops(path: Path) -> object:
    import skops.io

    check_archive(path, MAX_UNPACKED_BYTES)
    unknown = [name for name in skops.io.get_untrusted_types(file=path) if name not in _TRUSTED_TYPES]
    if unknown:
        raise InputError(f"it holds {', '.join(unknown[:4])}, which axcgen doesn't open")
    return skops.io.load(path, trusted=_TRUSTED_TYPES)


def _load_pickle(path: Path, options: ModelOptions) -> object:
    if not options.trust_pickle:
        raise InputError(
            "opening a pickle runs any code in it; add --trust-pickle if you trust this file, "
            "or save the model with skops.io.dump"
        )
    import joblib

    return joblib.load(path)
