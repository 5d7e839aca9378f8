"""Runs that a release stored open in every later one, and answer as they did.

Each folder of tests/stored holds runs of one format, with `scores.npz`: each point's scores on the run's own
stimulus, as that release computed them. Never write such a folder again; add one for a new format.
"""

import numpy as np
import pytest

import axcgen
from tests.conftest import ROOT

RUNS = sorted(path.parent for path in (ROOT / "tests" / "stored").glob("*/*/run.json"))


def test_every_family_is_stored():
    assert {axcgen.open_run(folder).summary["kind"] for folder in RUNS} == {"forest", "network", "kernel"}


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_stored_run_answers_as_it_did(folder, tmp_path):
    run = axcgen.open_run(folder)
    with np.load(folder.parent / "scores.npz") as expected:
        for point in run.front:
            scores = run.design(point["id"]).scores(run.stimulus)
            np.testing.assert_array_equal(scores, expected[f"{folder.name} {point['id']}"])
    assert "module axc(" in run.point("p01").rtl().text
    assert run.report(tmp_path / "report.html").stat().st_size > 0
