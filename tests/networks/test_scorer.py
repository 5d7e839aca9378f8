from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from axcgen.multipliers.catalog import family_member
from axcgen.networks.emulator import cpu
from axcgen.networks.scorer import NetworkScorer
from tests.networks.cases import ZERO
from tests.networks.tflite_graphs import imported, random_codes, resnet


def changed(network, at, multiplier):
    return network.with_layers([replace(network.convolutions[at], multiplier=multiplier)])


@pytest.mark.parametrize("cache_bytes", [0, 1 << 21, 1 << 28])
def test_cached_first_layers_change_no_answer(tmp_path, cache_bytes):
    exact = imported(resnet((1, 1, 1)), tmp_path)
    codes = random_codes(exact, 150)
    designs = [
        changed(exact, at, m) for at in (2, 5, 6, 9) for m in (family_member(1, 1), family_member(3, 0), ZERO)
    ]
    scorer = NetworkScorer(exact, codes, cache_bytes=cache_bytes)
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda design: scorer.answers(design, 64, 150), designs))
    np.testing.assert_array_equal(answers, [design.scores(codes[64:]).argmax(1) for design in designs])
    assert len(np.unique(answers, axis=0)) > 2
    assert scorer.cache.size <= cache_bytes


def test_shared_first_layers_are_not_run_again(lenet, monkeypatch):
    scorer = NetworkScorer(lenet, random_codes(lenet, 64))
    for bits in (1, 2):
        scorer.answers(changed(lenet, 3, family_member(bits, 0)), 0, 64)
    ran, run_layer = [], cpu.run_layer
    monkeypatch.setattr(
        cpu, "run_layer", lambda layer, *rest: (ran.append(layer.name), run_layer(layer, *rest))
    )
    scorer.answers(changed(lenet, 3, ZERO), 0, 64)
    assert ran == ["dense2", "dense3"]
