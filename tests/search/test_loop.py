"""The search on a forest. A made-up measurement stands in for Yosys, which tests/cli covers."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits

from axcgen.data.reading import load_samples
from axcgen.errors import ToolError
from axcgen.forests.task import prepare
from axcgen.options import ExploreOptions
from axcgen.search.conclusion import conclude
from axcgen.search.journal import Journal
from axcgen.search.loop import Search
from axcgen.search.scoring import Scoring

OPTIONS = ExploreOptions(trees=4, depth=6, population=20, generations=4, jobs=1)


def count_nodes(design, timeout):
    return 3.0 * len(design.test if design.tables is None else design.tables.contents)


def without_yosys(task, measure=count_nodes):
    learned = task.learn(Journal(None), None) if task.learn else {}
    return replace(task, pricing=replace(task.pricing, measure=measure), learn=None, **learned)


def make_task(options=OPTIONS, test=None):
    return without_yosys(prepare(None, load_samples(*load_digits(return_X_y=True)), None, test, options))


def finish(task, options=OPTIONS, journal=None):
    search = Search(task, options, Scoring(task, options), Journal(journal), None)
    search.run(lambda share: None)
    return conclude(search)


@pytest.fixture(scope="module")
def task():
    return make_task()


@pytest.mark.parametrize("method", ["best", "paper"])
@pytest.mark.parametrize("estimator", ["ranked", "full"])
def test_every_figure_is_true_on_all_rows(method, estimator):
    options = replace(OPTIONS, method=method, estimator=estimator)
    task = make_task(options)
    result = finish(task, options)
    assert len(result.points) > 1 and [point["exact"] for point in result.points].count(True) == 1
    for point in result.points:
        design = result.designs[point["id"]]
        for rows, name in ((task.search, "accuracy"), (task.heldout, "heldout_accuracy")):
            assert point[name] == pytest.approx(
                100 * (design.scores(rows.codes).argmax(1) == rows.labels).mean()
            )
        assert point["cost"] == count_nodes(design, None) and point["loss"] <= 5
    assert (np.diff([[-point["cost"], point["loss"]] for point in result.points[:-1]], axis=0) < 0).all()
    assert (result.statistics["rows_per_candidate"] < len(task.search)) == (estimator == "ranked")


def test_seed_fixes_the_front_whatever_the_jobs(task):
    three = replace(OPTIONS, jobs=3)
    assert finish(make_task(three), three).points == finish(task).points
    other = replace(OPTIONS, seed=1)
    assert finish(make_task(other), other).points != finish(task).points


def test_heldout_rows_neither_steer_nor_filter():
    X, y = load_digits(return_X_y=True)
    fronts = [
        finish(make_task(test=load_samples(X[:200], labels))).points for labels in (y[:200], y[200:400])
    ]
    assert fronts[0] != fronts[1]
    assert [(p["cost"], p["loss"]) for p in fronts[0]] == [(p["cost"], p["loss"]) for p in fronts[1]]


@pytest.mark.parametrize("kept_share", [0.1, 0.5, 0.9])
def test_journal_cut_anywhere_resumes_to_the_same_front(task, tmp_path, kept_share):
    journal = tmp_path / "journal"
    whole = finish(task, journal=journal)
    content = journal.read_bytes()
    journal.write_bytes(content[: int(len(content) * kept_share)])
    assert finish(task, journal=journal).points == whole.points
    assert journal.read_bytes().count(b"\n") <= content.count(b"\n") + 1


def test_failed_measurement_leaves_a_marked_estimate(task, caplog):
    def fail(design, timeout):
        raise ToolError("Yosys was killed")

    points = finish(replace(task, pricing=replace(task.pricing, measure=fail))).points
    assert {point["cost_source"] for point in points} == {"estimate"}
    assert "Yosys was killed" in caplog.text


def test_cost_limit_is_kept(task):
    assert max(point["cost"] for point in finish(replace(task, max_cost=400)).points[:-1]) <= 400
