"""Imports an int8 TFLite classifier. Its logits equal those of LiteRT's reference kernels."""

import struct
from math import prod
from pathlib import Path

from axcgen.errors import InputError
from axcgen.networks.assembly import Assembly
from axcgen.networks.design import Network
from axcgen.networks.importers.tflite_file import Graph, Operator, Tensor, parse
from axcgen.networks.importers.tflite_operators import OPERATORS, RESHAPES, Translation, shape_of
from axcgen.networks.inputs import Input
from axcgen.networks.layers import Pad
from axcgen.options import ModelOptions

MAX_FILE_BYTES = 256 << 20
_LINKS = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC")


def read(path: Path, options: ModelOptions) -> Network:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        return _translate(parse(path.read_bytes()))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (struct.error, LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        # A flatbuffer is read lazily and has no checksum: damage shows as a wild offset or a wrong field.
        raise InputError(f"{path}: the TFLite file is truncated or damaged") from error


def _translate(graph: Graph) -> Network:
    if len(graph.inputs) != 1 or len(graph.outputs) != 1:
        raise InputError(
            f"the model has {len(graph.inputs)} inputs and {len(graph.outputs)} outputs; it needs one of each"
        )
    producers = {output: operator for operator in graph.operators for output in operator.outputs}
    logits, link = _logits(graph.outputs[0], producers)
    operators = _needed_for(logits, graph.operators)
    for operator in operators:
        if operator.name not in OPERATORS:
            raise InputError(f"operator {operator.place}, {operator.name}, is not supported")

    source = graph.inputs[0]
    while source.type == "float32" and operators and operators[0].name in ("QUANTIZE", *RESHAPES):
        source = operators.pop(0).outputs[0]
    if source.type not in ("int8", "uint8"):
        raise InputError(f"the model computes in {source.type}; convert it with full int8 quantisation")
    assembly = Assembly(
        Input(shape=shape_of(graph.inputs[0]), step=source.scale, zero_point=source.zero_point)
    )
    translation = Translation(assembly, source)
    for operator in operators:
        try:
            translation.translate(operator)
        except InputError as error:
            raise InputError(f"operator {operator.place}, {operator.name}: {error}") from None

    last = translation.stored(logits)
    if link == "LOGISTIC" and prod(logits.shape) == 1:
        # One sigmoid stands for two classes. The first one's logit is 0.
        edges = {"before": (0, 0, 1), "after": (0, 0, 0)}
        last = assembly.add(Pad, "pad", (last,), (1, 1, 2), value=logits.zero_point, **edges)
    return assembly.finish(last, logits.scale)


def _logits(output: Tensor, producers: dict[Tensor, Operator]) -> tuple[Tensor, str | None]:
    """The tensor before the closing softmax or sigmoid and the conversions, and that link's name."""
    tail: list[Operator] = []
    tensor = output
    while (operator := producers.pop(tensor, None)) and operator.name in (
        *_LINKS,
        *RESHAPES,
        "QUANTIZE",
        "DEQUANTIZE",
    ):
        tail.append(operator)
        tensor = operator.operand(0)
    link = next((operator for operator in tail if operator.name in _LINKS), None)
    if link is not None:
        output, tail = link.operand(0), tail[tail.index(link) + 1 :]
        if prod(output.shape[:-1]) != 1:
            raise InputError(f"the model's output has the shape {output.shape}; it needs one score a class")
    for operator in tail:
        if output.type == "float32" and operator.name in ("DEQUANTIZE", *RESHAPES):
            output = operator.operand(0)
    return output, link.name if link else None


def _needed_for(logits: Tensor, operators: list[Operator]) -> list[Operator]:
    """Leaves out what only computes a reshape's target, which the output tensor states anyway."""
    wanted, needed = {logits}, []
    for operator in reversed(operators):
        if not wanted.isdisjoint(operator.outputs):
            needed.append(operator)
            wanted.update(filter(None, operator.inputs[:1] if operator.name in RESHAPES else operator.inputs))
    return needed[::-1]
