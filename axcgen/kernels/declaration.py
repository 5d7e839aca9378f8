"""`@kernel` and its input types. A declared function is traced once, when its graph is first needed."""

import builtins
import inspect
import math
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, update_wrapper
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from axcgen.data.samples import Features, Samples
from axcgen.errors import InputError
from axcgen.kernels.graph import Graph, Op, Parameter, Signature, element_names
from axcgen.kernels.traced import BUILTIN_STAND_INS, MAX_NODES, Recording, Traced, TracedArray
from axcgen.options import ModelOptions

if TYPE_CHECKING:
    from axcgen.kernels.design import KernelDesign

# Tables are read as float64, which holds integers of this width exactly.
MAX_INPUT_BITS = 52
_TRACING = threading.RLock()

Shape = int | Sequence[int]


def unsigned(bits: int, shape: Shape = ()) -> Parameter:
    """An unsigned input, or an array of them."""
    return _parameter(bits, False, shape)


def signed(bits: int, shape: Shape = ()) -> Parameter:
    """A two's complement input, or an array of them."""
    return _parameter(bits, True, shape)


def _parameter(bits: int, is_signed: bool, shape: Shape) -> Parameter:
    if bits not in range(1, MAX_INPUT_BITS + 1):
        raise InputError(f"an input has 1 to {MAX_INPUT_BITS} bits, not {bits!r}")
    sizes = np.atleast_1d(np.array(shape, object)).tolist()
    if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
        raise InputError(f"a shape is made of positive integers, not {shape!r}")
    return Parameter(bits=int(bits), signed=is_signed, shape=tuple(map(int, sizes)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace:
    signature: Signature
    graph: Graph

    @cached_property
    def node_names(self) -> list[str]:
        """Inputs and outputs go by their own names; other operators are add1, add2, mul1 and so on."""
        names = list(self.signature.input_names)
        counts = dict.fromkeys(Op, 0)
        for node in self.graph.nodes[len(names) :]:
            counts[Op(node.op)] += 1
            names.append(f"{Op(node.op).name.lower()}{counts[Op(node.op)]}")
        for at, name in zip(self.graph.outputs.tolist(), self.signature.output_names, strict=True):
            if at >= self.graph.input_count:
                names[at] = name
        return names


class Kernel:
    """A function with typed inputs. Calling it runs the plain function."""

    kind: ClassVar[str] = "kernel"

    def __init__(self, function: Callable[..., Any], types: dict[str, Parameter]) -> None:
        update_wrapper(self, function)
        self.function = function
        arguments = inspect.signature(function).parameters
        for name, declared in types.items():
            if name not in arguments:
                raise InputError(f"{function.__name__} has no argument {name!r}")
            if not isinstance(declared, Parameter):
                raise InputError(f"{name} must be unsigned(BITS) or signed(BITS), not {declared!r}")
        if not types:
            raise InputError("@kernel needs the inputs' types, as in @kernel(x=unsigned(8))")
        self.parameters = tuple(replace(types[name], name=name) for name in arguments if name in types)
        if sum(math.prod(each.shape) for each in self.parameters) > MAX_NODES:
            raise InputError(f"the kernel has over {MAX_NODES:,} inputs, which is the limit")

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.function(*arguments, **named)

    def __getstate__(self) -> dict[str, Trace]:
        """A run knows a kernel by its pickle. That holds the graph alone, without anything cached."""
        return {"trace": Trace(signature=replace(self.trace.signature), graph=replace(self.trace.graph))}

    @property
    def features(self) -> Features:
        return self.trace.signature.features

    def for_samples(self, samples: Samples | None, options: ModelOptions) -> "KernelDesign":
        from axcgen.kernels.approximations import Approximator

        for name in ("input", "scale", "offset"):
            if getattr(options, name) is not None:
                raise InputError(f"--{name} does not apply to a kernel, which declares its own input types")
        return Approximator(self.trace).exact

    @cached_property
    def trace(self) -> Trace:
        code = self.function.__code__
        recording = Recording()
        arguments = {each.name: _argument(recording, each) for each in self.parameters}
        with blaming(code.co_filename, code.co_firstlineno):
            with _traceable_builtins():
                result = self.function(**arguments)
            names, values = _flatten(self.function.__name__, result)
            if not values:
                raise InputError("the kernel returns nothing")
            outputs = [recording.node_of(value) for value in values]
        signature = Signature(parameters=self.parameters, output_names=tuple(names))
        return Trace(signature=signature, graph=recording.finish(outputs))


def kernel(function: None = None, /, **types: Parameter) -> Callable[[Callable[..., Any]], Kernel]:
    """Declares a kernel, with a type for each argument: `@kernel(x=unsigned(8, shape=4))`."""
    if function is not None:
        raise InputError("@kernel needs the inputs' types, as in @kernel(x=unsigned(8))")
    return lambda function: Kernel(function, types)


@contextmanager
def blaming(filename: str, line: int = 1) -> Iterator[None]:
    """Turns whatever the user's code raises into one line that says where in their file."""
    try:
        yield
    except (Exception, SystemExit) as error:
        for frame, number in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_filename == filename:
                line = number
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and error.filename == filename:
            line, cause = error.lineno or line, error.msg
        raise InputError(cause if cause.startswith(filename) else f"{filename}:{line}: {cause}") from error


@contextmanager
def _traceable_builtins() -> Iterator[None]:
    with _TRACING:
        originals = {name: getattr(builtins, name) for name in BUILTIN_STAND_INS}
        vars(builtins).update(BUILTIN_STAND_INS)
        try:
            yield
        finally:
            vars(builtins).update(originals)


def _argument(recording: Recording, parameter: Parameter) -> Any:
    count = math.prod(parameter.shape)
    elements = (Traced(recording, recording.input(parameter.low, parameter.high)) for _ in range(count))
    if not parameter.shape:
        return next(elements)
    return np.fromiter(elements, object, count).reshape(parameter.shape).view(TracedArray)


def _flatten(name: str, result: Any) -> tuple[list[str], list[Any]]:
    if isinstance(result, np.ndarray):
        return element_names(name, result.shape), result.ravel().tolist()
    if isinstance(result, dict):
        parts = [_flatten(str(key), item) for key, item in result.items()]
    elif isinstance(result, list | tuple):
        parts = [_flatten(f"{name}[{at}]", item) for at, item in enumerate(result)]
    else:
        return ([], []) if result is None else ([name], [result])
    names = [each.replace("][", ",") for part in parts for each in part[0]]
    return names, [value for part in parts for value in part[1]]
