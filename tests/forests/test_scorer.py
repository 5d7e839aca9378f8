import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from axcgen.forests.approximations.spaces import DefaultSpace
from axcgen.forests.emulator import plain_scores
from axcgen.forests.scorer import ForestScorer
from tests.conftest import ROOT
from tests.forests.samples import random_forest


def check(seed, start=0, stop=1300):
    forest, samples = random_forest(seed, 1300, categories=seed % 5 == 0, input=[None, "fixed:4"][seed % 2])
    keys = forest.encode(samples)
    space = DefaultSpace(forest, np.ones(5, bool), keys[:99])
    scorer = ForestScorer(forest.word, keys)
    for design in [forest, *map(space.design, space.first_population(2, np.random.default_rng(seed)))]:
        plain = plain_scores(design, keys[start:stop])
        np.testing.assert_array_equal(design.scores(keys[start:stop]), plain)
        np.testing.assert_array_equal(scorer.answers(design, start, stop), plain.argmax(1))


@given(st.integers(0, 10_000), st.integers(0, 10), st.integers(641, 1300))
def test_bit_planes_and_the_compiled_walk_agree_with_numpy(seed, start, stop):
    check(seed, 64 * start, stop)


@pytest.mark.parametrize("features", ["", "+avx2,+bmi,+lzcnt"])
def test_narrower_vector_units(features, tmp_path):
    if features and (
        platform.machine() != "x86_64" or not np._core._multiarray_umath.__cpu_features__["AVX2"]
    ):
        pytest.skip("needs AVX2")
    program = """
from axcgen.forests.scorer import ForestScorer
from tests.forests.samples import random_forest
for seed in range(12):
    forest, samples = random_forest(seed, 700, categories=False)
    keys = forest.encode(samples)
    assert (ForestScorer(forest.word, keys).answers(forest, 0, 700) == samples.labels).all()
from tests.forests.learners.test_netlists import check_simulation
check_simulation()
"""
    cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, env=os.environ | cpu, check=True)


def test_threads_give_the_same_scores():
    forest, samples = random_forest(1, 20_000)
    keys = forest.encode(samples)
    pieces = [forest.scores(keys[start : start + 1000]) for start in range(0, 20_000, 1000)]
    np.testing.assert_array_equal(forest.scores(keys, jobs=3), np.concatenate(pieces))
