from dataclasses import replace

import numpy as np
import pytest

from axcgen.errors import InputError
from axcgen.models import load_model
from axcgen.networks.circuit.plan import Plan
from axcgen.options import CircuitOptions, ModelOptions
from tests.networks.circuit.graphs import small_network


@pytest.fixture(scope="module")
def resnet(shared):
    return load_model(shared / "tflite" / "resnet8.tflite", ModelOptions())


def test_resnet_keeps_256_multipliers_busy(resnet):
    plan = Plan(resnet, CircuitOptions(macs=256))
    assert 12_501_632 / (256 * plan.period) >= 0.8
    assert f"{plan.period:,} cycles per image" in resnet.plan(CircuitOptions(macs=256))


def test_more_multipliers_are_never_exceeded_and_never_slower(resnet):
    plans = {macs: Plan(resnet, CircuitOptions(macs=macs)) for macs in (10, 11, 37, 100, 500, 5000)}
    assert all(plan.multipliers <= macs for macs, plan in plans.items())
    periods = [plan.period for plan in plans.values()]
    assert periods == sorted(periods, reverse=True)
    assert periods[0] > 100 * periods[-1]
    assert "would make it no faster" in str(plans[5000])


def test_bits_that_a_multiplier_ignores_are_not_stored(resnet):
    exact, cheap = (Plan(n, CircuitOptions()) for n in (resnet, resnet.with_multiplier("bw_2_4_0")))
    assert cheap.constant_bits < 0.6 * exact.constant_bits
    assert cheap.buffer_bits < 0.9 * exact.buffer_bits


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"macs": 9}, "--macs must be at least 10"),
        ({"macs": 10**9}, "fit in memory"),
        ({"pipeline": 2}, "--pipeline does not apply"),
        ({"bare": True}, "--bare does not apply"),
    ],
)
def test_options_that_cannot_work_are_refused(resnet, options, cause):
    with pytest.raises(InputError, match=cause):
        resnet.plan(CircuitOptions(**options))


def test_a_design_too_large_for_memory_is_refused_before_any_work(tmp_path):
    network = small_network(0, tmp_path, ["conv"])
    huge = replace(network.layers[0], weights=np.broadcast_to(np.int8(1), (4096, 3, 3, 4096)))
    with pytest.raises(InputError, match=r"won't fit in memory: its weights take 1,152\.0 Mbit"):
        network.with_layers([huge]).plan(CircuitOptions())


def test_the_plan_says_which_layers_no_dsp_block_can_serve(resnet):
    assert "DSP" not in resnet.with_multiplier("mul8s_1L2L").plan(CircuitOptions(dsp=True))
    assert "stay in logic" in resnet.with_multiplier("mul8s_1KVA").plan(CircuitOptions(dsp=True))
