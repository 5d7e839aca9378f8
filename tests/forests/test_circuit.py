import numpy as np
import pytest
from amaranth.hdl import Module, Signal
from amaranth.sim import Simulator
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

from axcgen.errors import InputError
from axcgen.forests.approximations.spaces import DefaultSpace
from axcgen.forests.circuit.comparators import at_least
from axcgen.options import CircuitOptions
from tests.forests.samples import exact_point, point_of, random_forest


@pytest.mark.parametrize("seed", range(12))
def test_random_forest_matches_its_verilog(seed):
    """Exact and approximate in turn, at every kind of pipeline depth, with and without scores."""
    forest, samples = random_forest(seed, 150, input=[None, None, "fixed:5"][seed % 3])
    if seed % 2:
        space = DefaultSpace(forest, np.ones(5, bool), forest.encode(samples))
        forest = space.design(space.first_population(2, np.random.default_rng(seed))[2])
    options = {"pipeline": [0, 1, 2, 3, 5, 8, 16][seed % 7], "scores": seed % 4 < 2}
    result = point_of(forest).simulate(samples, simulator="icarus", **options)
    assert (result["rows"], result["mismatches"]) == (150, 0)


def test_one_row_a_clock():
    forest, samples = random_forest(3, 200)
    assert point_of(forest).simulate(samples, simulator="icarus", stalls=False, pipeline=4)["cycles"] <= 205


def test_every_constant_against_every_input():
    m, x = Module(), Signal(5)
    outcomes = [Signal() for _ in range(34)]
    m.d.comb += [outcome.eq(at_least(x, constant - 1)) for constant, outcome in enumerate(outcomes)]

    async def bench(ctx):
        for value in range(32):
            ctx.set(x, value)
            assert [ctx.get(outcome) for outcome in outcomes] == [value >= c for c in range(-1, 33)]

    simulator = Simulator(m)
    simulator.add_testbench(bench)
    simulator.run()


def test_report_has_comparators_trees_and_vote():
    X, y = load_wine(return_X_y=True)
    point = exact_point(RandomForestClassifier(3, max_depth=2, random_state=0).fit(X, y), X)
    parts = {part["name"]: part["luts"] for part in point.synth(parts=True)["parts"]}
    assert min(parts["comparators"], parts["trees"], parts["vote"]) > 0


def test_network_options_are_refused():
    with pytest.raises(InputError, match="--macs"):
        random_forest(0)[0].circuit(CircuitOptions(macs=4))
