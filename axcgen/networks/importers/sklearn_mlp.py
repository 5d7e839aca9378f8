"""scikit-learn's MLPClassifier, alone or behind scalers. It is written as float ONNX and quantised."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from axcgen.data.samples import Features, Label, Samples
from axcgen.errors import InputError
from axcgen.networks.design import Network
from axcgen.networks.importers.onnx import require_onnx
from axcgen.networks.inputs import Input
from axcgen.options import ModelOptions

_ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid", "identity": "Identity"}
_CALIBRATION_ROWS = 2048
# The share of a column's values, at each end, that may saturate. One outlier would cost the rest their bits.
_OUTLIERS = 0.001


def convert(estimator: Any) -> "Perceptron":
    require_onnx()
    if not hasattr(estimator, "coefs_"):
        raise InputError("the MLPClassifier is not fitted; call its fit method first")
    if estimator.out_activation_ == "logistic" and estimator.n_outputs_ > 1:
        raise InputError("the MLPClassifier predicts several labels a row; axcgen takes one")
    if len(estimator.classes_) < 2:
        raise InputError("the MLPClassifier knows a single class")
    return Perceptron(
        weights=tuple(np.asarray(each, np.float64) for each in estimator.coefs_),
        biases=tuple(np.asarray(each, np.float64) for each in estimator.intercepts_),
        activation=estimator.activation,
        classes=tuple(estimator.classes_.tolist()),
        names=_names(estimator),
    )


def _names(estimator: Any) -> tuple[str, ...] | None:
    return tuple(map(str, estimator.feature_names_in_)) if hasattr(estimator, "feature_names_in_") else None


@dataclass(frozen=True, kw_only=True, eq=False)
class Perceptron:
    kind: ClassVar[str] = "network"

    weights: tuple[np.ndarray, ...]  # each inputs x outputs
    biases: tuple[np.ndarray, ...]
    activation: str
    classes: tuple[Label, ...]
    names: tuple[str, ...] | None

    @property
    def features(self) -> Features:
        return Features(len(self.weights[0]), self.names)

    def behind(self, steps: list[Any]) -> "Perceptron":
        """With a pipeline's scalers folded into the first layer."""
        model = self
        for step in reversed(steps):
            name = type(step).__name__
            if name not in ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler") or getattr(
                step, "clip", False
            ):
                raise InputError(
                    f"only scalers without clip can come before an MLPClassifier, not this {name}"
                )
            if name == "MinMaxScaler":
                model = model._reading(step.scale_, step.min_)
                continue
            scale = 1 / (np.ones(len(self.weights[0])) if step.scale_ is None else step.scale_)
            centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
            model = model._reading(scale, 0 * scale if centre is None else -centre * scale)
        return replace(model, names=_names(steps[0]))

    def for_samples(self, samples: Samples, options: ModelOptions) -> Network:
        """Each column gets the 8 input bits for its own range in `samples`, which aren't held-out rows."""
        from axcgen.networks.importers.onnx_float import calibration_rows, seen_values

        source = self._source(options)
        values = seen_values(source, calibration_rows(self._flat(samples), _CALIBRATION_ROWS))
        logging.getLogger("axcgen").info(f"Quantising the MLPClassifier to int8 on {len(values):,} rows.")
        low, high = np.quantile(values, [_OUTLIERS, 1 - _OUTLIERS], axis=0, method="nearest")
        # A column that is constant here must not outweigh the others in the first layer's weights.
        span = np.where(high > low, high - low, np.ptp(values, axis=0))
        reach = np.abs(self.weights[0]).max(1)
        span = np.where(span > 0, span, ((span * reach).max() or 1) / np.where(reach > 0, reach, 1))
        network = self._reading(span, low)._as_onnx().quantise(((values - low) / span).clip(0, 1))
        scale, offset = np.divide(source.scale, span), np.subtract(source.offset, low) / span
        fields = {"scale": tuple(scale.tolist()), "offset": tuple(offset.tolist()), "names": self.names}
        return replace(network, input=replace(network.input, **fields), classes=self.classes)

    def float_answers(self, samples: Samples, options: ModelOptions) -> np.ndarray:
        """The index of the class that the model gives each sample before it is quantised."""
        return self._as_onnx().float_answers(self._flat(samples), options)

    def _flat(self, samples: Samples) -> Samples:
        return replace(samples, values=samples.values.reshape(len(samples), -1))

    def _source(self, options: ModelOptions) -> Input:
        return Input(shape=(1, 1, len(self.weights[0])), step=1, zero_point=0).with_options(options)

    def _reading(self, scale: np.ndarray, offset: np.ndarray) -> "Perceptron":
        """The model that does to x what this one does to `x * scale + offset`."""
        first, bias = self.weights[0] * scale[:, None], self.biases[0] + offset @ self.weights[0]
        return replace(self, weights=(first, *self.weights[1:]), biases=(bias, *self.biases[1:]))

    def _as_onnx(self) -> Any:
        from onnx import TensorProto, helper, numpy_helper

        from axcgen.networks.importers.onnx_float import FloatNetwork

        nodes, constants = [], list[Any]()
        for at, parts in enumerate(zip(self.weights, self.biases, strict=True)):
            names = [f"weights{at}", f"bias{at}"]
            constants += map(numpy_helper.from_array, (part.astype(np.float32) for part in parts), names)
            nodes.append(helper.make_node("Gemm", [f"x{at}", *names], [f"sum{at}"]))
            nodes.append(helper.make_node(_ACTIVATIONS[self.activation], [f"sum{at}"], [f"x{at + 1}"]))
        source = helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1, len(self.weights[0])])
        logits = helper.make_tensor_value_info(nodes[-2].output[0], TensorProto.FLOAT, None)
        graph = helper.make_graph(nodes[:-1], "mlp", [source], [logits], constants)
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        return FloatNetwork.of(Path("MLPClassifier"), model, sigmoid=True)
