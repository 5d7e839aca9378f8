import pickle

import pytest

from axcgen.eda.comparison import compare_with_exact
from axcgen.networks.circuit.pricing import hardware_pricing
from axcgen.options import ExploreOptions
from axcgen.point import Point
from tests.multipliers.netlists import write
from tests.networks.tflite_graphs import Graph, imported, random_codes


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    graph = Graph((3, 3, 4))
    return imported(graph.content(graph.dense(graph.input, 3)), tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize("objective", ["luts", "area", "power"])
def test_estimates_fall_with_the_multiplier_as_yosys_results_do(network, objective, tmp_path):
    pricing = hardware_pricing(network, ExploreOptions(objective=objective), random_codes(network, 6)[2:])
    names = ("exact", "mul8s_1KVA", "mul8s_1L2N", write("nothing", tmp_path))
    designs = [network.with_multiplier(name) for name in names]
    estimates = [pricing.terms(design) @ pricing.weights for design in designs]
    assert estimates == sorted(set(estimates), reverse=True)
    measure = pickle.loads(pickle.dumps(pricing.measure))
    full, cheap = measure(designs[0], None), measure(designs[2], None)
    assert cheap < full
    assert 0.4 < estimates[0] / full < 2.5


def test_the_whole_accelerator_saves_less_than_its_multipliers(network):
    stimulus = random_codes(network, 6)[2:]
    exact, point = (Point(n, {"id": 0}, stimulus) for n in (network, network.with_multiplier("mul8s_1L2N")))
    result = compare_with_exact(point, exact, {"target": "asic"}, {})
    assert result["multiplier_energy_source"] == "estimate"
    for figure in ("area", "power_mw"):
        assert 0 < result["saved_percent"][figure] < result["multiplier_energy_saved_percent"]
