"""What the search needs for a kernel. Accuracy is the share of outputs within alpha of the exact ones."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from axcgen.data.samples import Samples
from axcgen.data.splits import hold_out
from axcgen.eda.measure import yosys_measure
from axcgen.errors import InputError, ToolTimeout
from axcgen.kernels.approximations import Approximator
from axcgen.kernels.cost import LUTS_PER_TERM, cost_terms
from axcgen.kernels.declaration import Kernel, Trace
from axcgen.kernels.design import KernelDesign
from axcgen.kernels.emulator import BLOCK
from axcgen.kernels.space import KernelSpace
from axcgen.options import ExploreOptions
from axcgen.search.task import Pricing, Rows, Task

MAX_OPERATORS = 5_000
MAX_INPUT_BITS = 16_384
_CALIBRATION_ROWS = 2048
_SEARCH_OUTPUTS = 1 << 16
_HELDOUT_OUTPUTS = 1 << 18
_STIMULUS_ROWS = 256
_SECONDS_PER_LUT = 0.003
# The loss, in points, at which the best uniform drop is reported.
_BASELINE_LOSS = 1


class WithinAlpha:
    """Scores designs against the exact design's outputs on fixed samples."""

    step = BLOCK

    def __init__(self, exact: KernelDesign, alpha: int, codes: np.ndarray) -> None:
        self._alpha, self._codes, self._expected = alpha, codes, exact.compiled_scores(codes)

    def answers(self, design: KernelDesign, start: int, stop: int) -> np.ndarray:
        errors = design.compiled_scores(self._codes[start:stop]) - self._expected[start:stop]
        return np.abs(errors) <= self._alpha

    def loss(self, design: KernelDesign) -> float:
        return 100 * (1 - float(self.answers(design, 0, len(self._codes)).mean()))


def prepare(
    model: Kernel, data: Samples | None, train: Samples | None, test: Samples | None, options: ExploreOptions
) -> Task:
    options.refuse("a kernel", "trees", "depth", "keep_structure", "multipliers", "device", "metric")
    if options.alpha is None:
        raise InputError("a kernel needs --alpha, the largest error that an output may have")
    trace, alpha = model.trace, math.floor(min(options.alpha, 2**62))
    _check_size(trace)
    exact = model.for_samples(data, options)
    rng = np.random.default_rng(options.seed)
    search, heldout = _codes(trace, data, test, options.seed, rng)
    typical = rng.permutation(search if train is None else trace.signature.encode(train))[:_CALIBRATION_ROWS]
    quick = WithinAlpha(exact, alpha, typical)
    space = KernelSpace(
        Approximator(trace, typical),
        options.method == "paper",
        lambda each: quick.loss(each) <= options.max_loss,
    )
    objective = options.objective or "luts"
    pricing = Pricing(
        objective=objective,
        terms=cost_terms,
        weights=np.array(list(LUTS_PER_TERM.values())),
        measure=yosys_measure(options, objective, search[:_STIMULUS_ROWS]),
        seconds_per_cost=_SECONDS_PER_LUT,
    )
    baseline = _uniform_baseline(space, WithinAlpha(exact, alpha, heldout), pricing, options.budget)
    return Task(
        exact=exact,
        space=space,
        pricing=pricing,
        search=Rows(search, np.ones((len(search), len(trace.graph.outputs)), bool)),
        heldout=Rows(heldout, np.ones((len(heldout), len(trace.graph.outputs)), bool)),
        scorer=lambda codes: WithinAlpha(exact, alpha, codes),
        likelihoods=None,
        population=48,
        generations=40,
        facts={"alpha": alpha, **baseline},
    )


def _check_size(trace: Trace) -> None:
    input_bits = sum(each.bits for each in trace.signature.input_parameters)
    for count, limit, what in (
        (trace.graph.operator_count, MAX_OPERATORS, "operators"),
        (input_bits, MAX_INPUT_BITS, "input bits"),
    ):
        if count > limit:
            raise InputError(
                f"the kernel has {count:,} {what}, and a circuit takes up to {limit:,}; "
                "explore one tile or pixel of it, and stream the rest through"
            )


def _codes(
    trace: Trace, data: Samples | None, test: Samples | None, seed: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The search's samples and the held-out ones."""
    signature = trace.signature
    if data is not None:
        search, heldout = hold_out(replace(data, labels=None), test, seed)
        return signature.encode(search), signature.encode(heldout)

    def uniform(outputs: int) -> np.ndarray:
        count = min(outputs // len(signature.output_names), 64 * outputs // len(signature.input_names))
        return signature.uniform_codes(max(count, _CALIBRATION_ROWS), rng)

    return uniform(_SEARCH_OUTPUTS), uniform(_HELDOUT_OUTPUTS) if test is None else signature.encode(test)


def _uniform_baseline(
    space: KernelSpace, heldout: WithinAlpha, pricing: Pricing, budget: float | None
) -> dict[str, Any]:
    """What plain precision scaling achieves: the same bits dropped from every input."""
    bits = 0
    while (space.uniform(bits + 1) != space.uniform(bits)).any():
        if heldout.loss(space.design(space.uniform(bits + 1))) > _BASELINE_LOSS:
            break
        bits += 1
    facts: dict[str, Any] = {f"best uniform k at loss:{_BASELINE_LOSS}": bits}
    assert pricing.measure is not None
    try:
        cost: object = float(
            f"{pricing.measure(space.design(space.uniform(bits)), budget and budget / 4):.6g}"
        )
    except ToolTimeout:
        cost = "not synthesised within the budget"
    if isinstance(cost, float) and cost.is_integer():
        cost = int(cost)
    return facts | {f"best uniform k, {pricing.objective}": cost}
