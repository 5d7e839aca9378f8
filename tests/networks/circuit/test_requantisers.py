from itertools import islice

import numpy as np
import pytest
from amaranth.hdl import Const, Module, Signal
from amaranth.sim import Simulator

from axcgen.networks.circuit.pipeline import Pipeline
from axcgen.networks.circuit.requantisers import SerialScale, StepSearch
from axcgen.networks.requantisation import (
    DOUBLE_ROUNDING,
    FLOAT32_EVEN,
    FLOAT64_AWAY,
    Requantisation,
    Staircases,
)

REACH = 200_000


def staircases(rule):
    reach = np.full(len(rule.ratio), REACH)
    return Staircases(codes_of=rule.apply, lowest=-reach, highest=reach)


def assert_equal_at_every_step(circuit, rule):
    sums = np.arange(-REACH, REACH + 1)
    codes = rule.apply(sums[:, None])
    before, channels = np.nonzero(np.diff(codes, axis=0))
    cases = [(row, channel) for at, channel in zip(before, channels, strict=True) for row in (at, at + 1)]
    cases += [(row, channel) for row in (0, -1) for channel in range(len(rule.ratio))]

    m, valid, total, function = Module(), Signal(), Signal(circuit.shape), Signal(range(len(rule.ratio)))
    pipe = Pipeline(m, Const(1))
    code, done = circuit.build(pipe, valid, total, function), pipe.delay("done", valid, circuit.latency)
    answers = []

    async def bench(context):
        for cycle in range(len(cases) * circuit.interval + circuit.latency):
            at, phase = divmod(cycle, circuit.interval)
            row, channel = cases[at % len(cases)]
            context.set(valid, phase == 0 and at < len(cases))
            context.set(total, 0 if phase else int(sums[row]))
            context.set(function, int(channel))
            if context.get(done):
                answers.append(context.get(code))
            await context.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    assert answers == [codes[case] for case in cases]


# Ties fall on whole sums at 1/6 and 1/64.
@pytest.mark.parametrize(
    ("rule", "ratios", "cycles"),
    [
        (DOUBLE_ROUNDING, [1 / 64, 0.00731, 1e-9], 3),
        (DOUBLE_ROUNDING, [2.7, 0.3], 4),
        (FLOAT64_AWAY, [1 / 6, 0.0052], 1),
        (FLOAT32_EVEN, [0.0113], 7),
    ],
)
def test_scaling_equals_the_rule_on_both_sides_of_every_step(rule, ratios, cycles):
    rule = Requantisation.of(rule, ratios, -7, -120, 110)
    circuit = SerialScale.fit(staircases(rule), rule.ratio, cycles)
    assert circuit.interval <= cycles
    assert_equal_at_every_step(circuit, rule)


def test_steps_that_a_float32_product_moves_off_the_line_are_nudged():
    ratios = np.random.default_rng(0).uniform(0.0006, 0.0008, 200)
    rules = (Requantisation.of(FLOAT32_EVEN, ratio, 0) for ratio in ratios)
    crooked = (
        rule.ratio[0] for rule in rules if len(SerialScale.fit(staircases(rule), rule.ratio, 2).nudges)
    )
    rule = Requantisation.of(FLOAT32_EVEN, list(islice(crooked, 2)), 0)
    circuit = SerialScale.fit(staircases(rule), rule.ratio, 2)
    assert set(circuit.nudges[:, 0]) == {0, 1}
    assert_equal_at_every_step(circuit, rule)


@pytest.mark.parametrize(("low", "high"), [(-128, 127), (3, 90), (5, 5)])
def test_ties_to_even_fit_no_line_and_are_searched(low, high):
    rule = Requantisation.of(FLOAT32_EVEN, [1 / 64, 1 / 6], 3, low, high)
    assert (SerialScale.fit(staircases(rule), rule.ratio, 4) is None) == (low < high)
    assert_equal_at_every_step(StepSearch.of(staircases(rule)), rule)
