"""What an analysis is asked, and what it answers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from axcgen.errors import InputError
from axcgen.kernels.declaration import Trace

CLASSES = "PAU"
CONFIDENCE = 0.999
_CONFIDENCE_SIGMAS = 3.2905
# At worst, 0.1 point is 4.1 standard deviations.
DEFAULT_SAMPLES = 1 << 22
LARGEST_ERROR = (1 << 63) - 1
_VISIT_LIMIT = 2_000_000

Drop = int | str | Mapping[str, int] | Sequence[str]


@dataclass(frozen=True, kw_only=True, eq=False)
class Figures:
    """One output's error, which is its exact value less its approximate one."""

    # The probabilities that the error is 0, and that its magnitude is at most each alpha.
    shares: np.ndarray
    # "exact", "sampled", "data", or "model" for the paper's network.
    basis: str
    samples: int | None = None
    mean_error: float | None = None
    bias: float | None = None
    worst_error: int | None = None

    def classes(self, alpha_index: int) -> tuple[float, float, float]:
        precise, within = (min(max(float(self.shares[at]), 0.0), 1.0) for at in (0, 1 + alpha_index))
        return precise, max(within - precise, 0.0), 1 - within

    def margin(self, alpha_index: int) -> float | None:
        """How far the widest of the classes' Wilson intervals reaches from its figure."""
        if self.samples is None:
            return 0.0 if self.basis == "exact" else None
        pull = _CONFIDENCE_SIGMAS**2 / self.samples
        return max(
            (pull * abs(0.5 - share) + math.sqrt(pull * share * (1 - share) + pull**2 / 4)) / (1 + pull)
            for share in self.classes(alpha_index)
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Question:
    trace: Trace
    drops: list[int]  # for each input
    alphas: tuple[int, ...]
    # A class, as an index into CLASSES, by node. Evidence comes with a single alpha.
    evidence: dict[int, int]
    samples: int = DEFAULT_SAMPLES
    seed: int = 0

    @property
    def thresholds(self) -> np.ndarray:
        return np.array([0, *self.alphas], np.int64)

    def allowed_errors(self, node: int) -> tuple[int, int]:
        """The magnitudes of error that the evidence leaves to a node."""
        alpha = self.alphas[0]
        return ((0, 0), (1, alpha), (alpha + 1, LARGEST_ERROR))[self.evidence[node]]

    @cached_property
    def observed_inputs(self) -> frozenset[int]:
        return frozenset(self.trace.graph.support(self.evidence))

    @cached_property
    def distinct_outputs(self) -> tuple[list[int], list[int]]:
        """One node for each distinct computation among the outputs, and each output's place among them."""
        nodes, drops, observed = self.trace.graph.nodes, self.drops, self.observed_inputs
        places: dict[object, int] = {}
        roots: list[int] = []
        place_of_output = []
        visits = 0
        for root in self.trace.graph.outputs.tolist():
            # The cone in the order of a walk from its root; a node met again appears as its first position.
            shape: list[object] = []
            positions: dict[int, int] = {}
            waiting = [root] if visits < _VISIT_LIMIT else []
            while waiting:
                at = waiting.pop()
                if at in positions:
                    shape.append(positions[at])
                    continue
                positions[at] = len(positions)
                op, left, right, value, low, high, _ = nodes[at]
                if op == 0:
                    shape.append((low, high, drops[at], at if at in observed else None))
                else:
                    shape.append((op, value))
                    waiting += () if left < 0 else (left,) if right < 0 else (left, right)
            visits += len(shape)
            place_of_output.append(places.setdefault(tuple(shape) or root, len(roots)))
            if place_of_output[-1] == len(roots):
                roots.append(root)
        return roots, place_of_output


def parse_drops(trace: Trace, drop: Drop) -> list[int]:
    """`drop` is K for all inputs, or items such as "2", "x=3" and "x[0]=1", of which the narrowest wins."""
    if isinstance(drop, Mapping):
        drop = [f"{name}={bits}" for name, bits in drop.items()]
    chosen: dict[str, int] = {}
    for item in _items(drop if isinstance(drop, Sequence) else str(drop)):
        name, _, bits = item.rpartition("=")
        if not (bits.isascii() and bits.isdigit()):
            raise InputError(f"--drop takes a number of bits or NAME=BITS, not {item!r}")
        if chosen.setdefault(name, int(bits)) != int(bits):
            raise InputError(f"--drop has two values for {name or 'all inputs'}; --sweep tries each in turn")
    signature = trace.signature
    for name in sorted(chosen.keys() - {"", *(each.name for each in signature.parameters)}):
        if name not in signature.input_names:
            known = ", ".join(each.name for each in signature.parameters)
            raise InputError(f"--drop names {name!r}, but the kernel's inputs are {known}")
    drops = []
    for name, parameter in zip(signature.input_names, signature.input_parameters, strict=True):
        drops.append(chosen.get(name, chosen.get(parameter.name, chosen.get("", 0))))
        # Without its sign bit, a signed value would not be rounded down but made up.
        if drops[-1] > parameter.bits - parameter.signed:
            raise InputError(
                f"--drop must be 0 to {parameter.bits - parameter.signed} for {name}, not {drops[-1]}"
            )
    return drops


def parse_evidence(trace: Trace, given: Mapping[str, str] | Sequence[str]) -> dict[int, int]:
    if not given:
        return {}
    if isinstance(given, Mapping):
        given = [f"{name}={state}" for name, state in given.items()]
    outputs = zip(trace.signature.output_names, trace.graph.outputs.tolist(), strict=True)
    node_of = dict(outputs) | {name: at for at, name in reversed(list(enumerate(trace.node_names)))}
    evidence: dict[int, int] = {}
    for item in _items(given):
        name, _, state = item.rpartition("=")
        if not name or state.upper() not in tuple(CLASSES):
            raise InputError(f"--given takes NODE=P, NODE=A or NODE=U, not {item!r}")
        elements = [at for each, at in node_of.items() if name in (each, each.partition("[")[0])]
        if not elements:
            some = ", ".join(trace.node_names[:4])
            raise InputError(f"--given names {name!r}, but the nodes are {some}, ...; --nodes lists them")
        for at in elements:
            if evidence.setdefault(at, CLASSES.index(state.upper())) != CLASSES.index(state.upper()):
                raise InputError(f"--given puts {name} in two classes")
    return evidence


def _items(texts: str | Sequence[str]) -> list[str]:
    """Splits at the commas that are not inside an index."""
    joined = texts if isinstance(texts, str) else ",".join(map(str, texts))
    return re.split(r",(?![^\[]*\])", joined.replace(" ", ""))


def impossible_evidence() -> InputError:
    return InputError("what --given states never happens with these dropped bits, or too rarely to sample")
