import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from axcgen import storage
from axcgen.errors import InputError
from axcgen.multipliers.catalog import estimated, family_member, find_multiplier, multiplier_set
from axcgen.multipliers.design import EXACT, Multiplier
from tests.multipliers.netlists import A, B

# Barbareschi and Barone's Table 3: MAE, WCE and MRE in percent, mW, um2.
TABLE_3 = """
1KV6 0.00 0.00 0.00 0.425 729.8
1KV8 0.0018 0.0076 0.28 0.422 711.0
1KV9 0.0064 0.026 0.90 0.410 685.2
1KVA 0.019 0.075 2.53 0.391 641.1
1KVM 0.049 0.20 2.40 0.369 652.8
1KVP 0.051 0.21 2.73 0.363 635.0
1KVQ 0.056 0.25 3.64 0.351 599.8
1KX5 0.15 0.69 8.93 0.289 543.0
1KXF 0.34 1.37 15.72 0.237 482.4
1L2J 0.081 0.39 4.41 0.301 558.9
1L2L 0.23 1.16 12.26 0.200 411.6
1L2N 0.52 2.66 27.44 0.126 284.9
1L12 3.08 12.30 135.77 0.052 172.2
"""


def test_the_listing_reproduces_table_3(cli):
    listed = json.loads(cli("multipliers", "paper", "--json").stdout)["multipliers"]
    for entry, line in zip(listed, TABLE_3.strip().splitlines(), strict=True):
        name, *printed = line.split()
        assert (entry["name"], entry["cost_source"]) == (f"mul8s_{name}", "published")
        for key, text in zip(("mae", "wce", "mre", "power_mw", "area"), printed, strict=True):
            last_place = 10.0 ** -len(text.partition(".")[2])
            # The library rounds the MAE to two digits before it divides: 1.25 to 1.2, and 4.25 to 4.2.
            places = 1.1 if key == "mae" and name in ("1KV8", "1KV9") else 0.5
            assert entry[key] == pytest.approx(float(text), abs=places * last_place)


def test_the_family_is_listed_as_estimates(cli):
    lines = cli("multipliers").stdout.splitlines()[1:]
    assert len(lines) == 204
    assert all(line.endswith("estimate") for line in lines)


def test_estimates_rank_as_the_published_figures_do():
    paper = multiplier_set("paper")
    guess = estimated(paper.multipliers)
    assert spearmanr(guess.power, paper.power).statistic >= 0.95
    assert spearmanr(guess.area, paper.area).statistic >= 0.95
    np.testing.assert_allclose(guess.power, paper.power, rtol=0.2)
    assert guess.power[0] == guess.exact_power == paper.power[0]


@given(st.integers(0, 8), st.integers(0, 8), st.integers(0, 15))
def test_table_masks_and_gates_follow_the_definition(a, b, v):
    weights = [1, 2, 4, 8, 16, 32, 64, -128]
    kept = [(i, j) for i in range(a, 8) for j in range(b, 8) if i + j >= v]
    expected = sum(((A >> i & 1) * (B >> j & 1) * weights[i] * weights[j] for i, j in kept), 0 * A)
    member = find_multiplier(f"bw_{a}_{b}_{v}")
    gates = Multiplier(name="gates", source=member.netlist)
    assert np.array_equal(member.table, expected)
    assert np.array_equal(gates.table, expected)
    assert gates.masked_products == member.masked_products
    assert len(member.masked_products) == np.linalg.matrix_rank(expected[::3, ::3])


def test_each_function_is_in_the_family_once():
    family = multiplier_set("family").multipliers
    assert len({member.table.tobytes() for member in family}) == len(family)
    assert {family_member(a, b, v) for a, b, v in np.ndindex(8, 8, 15)} == set(family)
    assert find_multiplier("bw_1_1_2").name == "mul8s_1L2J"
    assert find_multiplier("bw_0_0_0") == EXACT


def test_a_stored_multiplier_is_the_same_one():
    for multiplier in (family_member(2, 0, 5), Multiplier(name="u", source=EXACT.netlist, unsigned=True)):
        loaded = storage.loads(storage.dumps(multiplier))
        assert loaded == multiplier
        assert np.array_equal(loaded.table, multiplier.table)


@pytest.mark.parametrize("name", ["mul8s_1L2", "bw_9_0_0", "bw_1_1", "missing.v"])
def test_an_unknown_name_is_refused(name):
    with pytest.raises(InputError, match=name):
        find_multiplier(name)
