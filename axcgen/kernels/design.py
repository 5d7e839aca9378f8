"""A kernel as plain data. It holds the traced graph, never the user's code."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from axcgen.data.samples import Features, Label, Samples
from axcgen.data.word import Column, InputWord
from axcgen.kernels.graph import Graph, Signature
from axcgen.kernels.reference import evaluate
from axcgen.options import CircuitOptions, ModelOptions
from axcgen.storage import stored

if TYPE_CHECKING:
    from axcgen.design import Circuit

# NumPy computes this many values in the time that Numba takes to start. A call costs as much as some rows.
_WORTH_COMPILING, _ROWS_PER_CALL = 1 << 27, 1000


@stored("kernel.design")
@dataclass(frozen=True, kw_only=True, eq=False)
class KernelDesign:
    """In its graph, every divisor is positive and no product has a constant operand."""

    kind: ClassVar[str] = "kernel"

    signature: Signature
    graph: Graph
    output_types: np.ndarray  # outputs x (bits, whether signed)
    summary: str

    @property
    def classes(self) -> tuple[Label, ...]:
        return ()

    @property
    def features(self) -> Features:
        return self.signature.features

    @cached_property
    def word(self) -> InputWord:
        inputs = zip(self.signature.input_names, self.signature.input_parameters, strict=True)
        return InputWord(
            tuple(
                Column(name=name, number="signed" if each.signed else "unsigned", bits=each.bits)
                for name, each in inputs
            )
        )

    @cached_property
    def _program(self) -> Any:
        from axcgen.kernels.emulator import compile_graph

        return compile_graph(self.graph, self.graph.outputs.tolist())

    def for_samples(self, samples: Samples, options: ModelOptions) -> KernelDesign:
        return self

    def encode(self, samples: Samples) -> np.ndarray:
        return self.signature.encode(samples)

    def scores(self, codes: np.ndarray, jobs: int | None = None) -> np.ndarray:
        if len(self.graph.rows) * (len(codes) + _ROWS_PER_CALL) > _WORTH_COMPILING:
            return self.compiled_scores(codes)
        outputs = evaluate(self.graph, np.ascontiguousarray(codes.T, np.int64), self.graph.outputs.tolist())
        return np.stack([np.broadcast_to(output, len(codes)) for output in outputs], 1)

    def compiled_scores(self, codes: np.ndarray) -> np.ndarray:
        from axcgen.kernels.emulator import run

        return run(self._program, np.require(codes, np.int64, ["C", "W"]))

    def beats(self, codes: np.ndarray) -> np.ndarray:
        return self.word.beats(codes - self.signature.limits[0])

    def circuit(self, options: CircuitOptions) -> Circuit:
        from axcgen.kernels.circuit import kernel_circuit

        return kernel_circuit(self, options)

    def describe(self) -> dict[str, Any]:
        return {"summary": self.summary}
