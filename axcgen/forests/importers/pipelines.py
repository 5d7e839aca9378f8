"""scikit-learn pipelines: scalers, imputers and encoders are folded into the trees' comparators."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from axcgen.design import Model
from axcgen.errors import InputError
from axcgen.forests.design import Forest
from axcgen.forests.importers.derived import Derived, fold
from axcgen.forests.importers.sklearn_forests import word_of
from axcgen.models import convert_estimator

# The categories of each input column that has some. Encoders add to it.
Categories = dict[int, list[Any]]


def convert(pipeline: Any) -> Model:
    *steps, last = [step for _, step in pipeline.steps if step is not None and step != "passthrough"]
    model = convert_estimator(last)
    if not steps:
        return model
    if hasattr(model, "behind"):
        return model.behind(steps)
    if not isinstance(model, Forest):
        raise InputError(
            f"only a pipeline that ends in trees can be imported, not in a {type(last).__name__}"
        )
    if not hasattr(steps[0], "n_features_in_"):
        raise InputError("the pipeline is not fitted; call its fit method first")
    categories: Categories = {}
    features = [Derived(at) for at in range(steps[0].n_features_in_)]
    for step in steps:
        features = _through(step, features, categories)
    if len(features) != len(model.word.columns):
        raise InputError(
            f"the pipeline makes {len(features)} features for a model of {len(model.word.columns)}"
        )
    if any(column.categories is not None for column in model.word.columns):
        raise InputError("a model with categorical features of its own can't be imported behind a pipeline")
    if any(derived.column in categories and derived.table is None for derived in features):
        raise InputError("the pipeline reads one column both as a number and as a category")

    # Scalers compute in float64.
    bits = 64 if any(derived.steps for derived in features) else model.word.columns[0].bits
    word = word_of(steps[0], bits, categories)
    return fold(model, features, replace(word, numbered_classes=model.word.numbered_classes))


def _through(step: Any, features: list[Derived], categories: Categories) -> list[Derived]:
    name = type(step).__name__
    if step == "passthrough" or (name == "FunctionTransformer" and step.func is None):
        return features
    if name == "Pipeline":
        for _, inner in step.steps:
            features = _through(inner or "passthrough", features, categories)
        return features
    if name == "ColumnTransformer":
        if step.transformer_weights:
            raise InputError("a ColumnTransformer with transformer_weights can't be imported")
        parts = []
        for part, inner, _ in step.transformers_:
            chosen = [features[at] for at in step._transformer_to_input_indices[part]]
            parts += _through(inner, chosen, categories) if chosen and inner != "drop" else []
        if step.sparse_output_:
            raise InputError("the ColumnTransformer's output is sparse; fit it with sparse_threshold=0")
        return parts
    if name in ("OneHotEncoder", "OrdinalEncoder"):
        return _encoded(step, features, categories)
    if name == "SimpleImputer":
        return _imputed(step, features)
    if name in ("SelectKBest", "SelectPercentile", "VarianceThreshold"):
        return [features[at] for at in step.get_support(indices=True)]
    if name not in _SCALERS:
        raise InputError(
            f"the pipeline's {name} can't be folded into thresholds; axcgen folds {', '.join(_SCALERS)}, "
            "SimpleImputer, OneHotEncoder, OrdinalEncoder and ColumnTransformer"
        )
    for operation, constants in _SCALERS[name](step):
        if constants is not None:
            each = np.broadcast_to(constants, len(features)).tolist()
            features = [derived.then(operation, c) for derived, c in zip(features, each, strict=True)]
    return features


def _clipping(scaler: Any, low: float, high: float) -> list[tuple[str, Any]]:
    return [("max", low), ("min", high)] if getattr(scaler, "clip", False) else []


# Each scaler's own operations, in its own order: another order would round differently.
_SCALERS: dict[str, Callable[[Any], list[tuple[str, Any]]]] = {
    "StandardScaler": lambda s: [("-", s.mean_ if s.with_mean else None), ("/", s.scale_)],
    "RobustScaler": lambda s: [("-", s.center_), ("/", s.scale_)],
    "MinMaxScaler": lambda s: [("*", s.scale_), ("+", s.min_), *_clipping(s, *s.feature_range)],
    "MaxAbsScaler": lambda s: [("/", s.scale_), *_clipping(s, -1, 1)],
}


def _imputed(imputer: Any, features: list[Derived]) -> list[Derived]:
    if imputer.add_indicator or imputer.missing_values == imputer.missing_values:
        raise InputError("a SimpleImputer can be imported only for NaN, and without add_indicator")
    # A column that was always missing is dropped. A category stands in until the encoder reads it.
    fills = zip(features, imputer.statistics_.tolist(), strict=True)
    return [derived.filled(fill) for derived, fill in fills if fill == fill]


def _encoded(encoder: Any, features: list[Derived], categories: Categories) -> list[Derived]:
    if encoder._infrequent_enabled:
        raise InputError("an encoder that groups infrequent categories can't be imported")
    made = []
    for at, (derived, known) in enumerate(zip(features, encoder.categories_, strict=True)):
        values = known.tolist()
        present = [value for value in values if value == value and value is not None]
        if derived.steps or derived.table or categories.setdefault(derived.column, present) != present:
            raise InputError("an encoder can be imported only where it reads the input as it is")
        # scikit-learn puts a missing value last among the categories, if it saw one.
        missing = len(present) if len(values) > len(present) else -1
        if derived.when_missing is not None:
            missing = values.index(derived.when_missing) if derived.when_missing in values else -1
        codes = np.array([*range(len(present)), -1, missing])
        if type(encoder).__name__ == "OneHotEncoder":
            dropped = None if encoder.drop_idx_ is None else encoder.drop_idx_[at]
            tables = [1.0 * (codes == code) for code in range(len(values)) if code != dropped]
        else:
            unknown = math.nan if encoder.unknown_value is None else encoder.unknown_value
            numbers = np.where(codes == len(present), encoder.encoded_missing_value, codes)
            tables = [np.where(codes < 0, unknown, numbers)]
        made += [Derived(derived.column, table=tuple(table.tolist())) for table in tables]
    return made
