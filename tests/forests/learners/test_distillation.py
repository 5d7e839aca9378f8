import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, make_classification

from axcgen.data.reading import load_samples
from axcgen.forests.learners import distillation
from axcgen.forests.learners.synthetic import rows_near
from axcgen.forests.task import prepare
from axcgen.options import ExploreOptions
from axcgen.search.journal import Journal
from axcgen.storage import digest
from tests.search.test_loop import finish, without_yosys

QUICK = {"trees": 5, "population": 10, "generations": 3}


def front_of(X, y, test=None, **options):
    options = ExploreOptions(**QUICK | options)
    task = without_yosys(prepare(None, load_samples(X, y), None, test and load_samples(*test), options), None)
    return finish(task, options)


def test_made_up_rows_hold_real_values_and_stay_near_the_data():
    rng = np.random.default_rng(0)
    position = rng.integers(0, 1000, 2000)
    keys = np.stack([position, 2 * position, rng.integers(0, 2, 2000) * 7], 1).astype(np.uint16)
    made = rows_near(keys, np.ones(2000), 5000, rng)
    assert all(np.isin(made[:, at], keys[:, at]).all() for at in range(3))
    assert np.corrcoef(made[:, :2].T)[0, 1] > 0.97
    assert len(np.unique(made, axis=0)) > 1.5 * len(np.unique(keys, axis=0))


def test_distilled_points_beat_approximations_on_floats():
    X, y = load_breast_cancer(return_X_y=True)

    def cheapest(**options):
        return min(p["cost"] for p in front_of(X, y, **options).points if p["heldout_accuracy"] > 90)

    assert cheapest() <= cheapest(keep_structure=True)
    assert {p["origin"] for p in front_of(X, y, keep_structure=True).points} == {"approximated", "exact"}


def test_text_gaps_and_a_class_of_one_row():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"colour": rng.choice(list("abcdef"), 900), "size": rng.normal(size=900)})
    table.loc[::5, "size"] = np.nan
    labels = np.where(table["colour"].isin(["b", "e"]), "x", np.where(table["size"].isna(), "y", "z"))
    labels[7] = "w"
    points = front_of(table, labels).points
    assert max(p["heldout_accuracy"] for p in points if p["origin"] == "distilled") > 99


def test_balanced_metric_keeps_a_rare_class():
    X, y = make_classification(
        4000, 6, n_informative=4, weights=[0.97], flip_y=0, class_sep=1.5, random_state=1
    )
    plain, balanced = front_of(X, y), front_of(X, y, metric="balanced")
    assert plain.points[0]["worst_recall_loss"] > 40 > balanced.points[0]["worst_recall_loss"]
    answers, labels = balanced.evidence["answers"]["p01"], balanced.evidence["labels"]
    recalls = [(answers[labels == label] == label).mean() for label in (0, 1)]
    assert balanced.points[0]["heldout_accuracy"] == pytest.approx(100 * np.mean(recalls))


def test_refit_happens_only_with_test_rows_and_is_judged_on_them():
    X, y = make_classification(2400, 8, n_informative=5, random_state=0)
    assert not any("refitted" in point for point in front_of(X, y).points)
    result = front_of(X[:2000], y[:2000], test=(X[2000:], y[2000:]))
    refitted = [point for point in result.points if point.get("refitted")]
    assert refitted
    for point in refitted:
        design = result.designs[point["id"]]
        answers = design.scores(design.encode(load_samples(X[2000:], y[2000:]))).argmax(1)
        assert point["heldout_accuracy"] == pytest.approx(100 * (answers == y[2000:]).mean())


def test_interrupted_distillation_resumes_without_repeating_work(tmp_path, monkeypatch):
    task = prepare(
        None, load_samples(*load_breast_cancer(return_X_y=True)), None, None, ExploreOptions(**QUICK)
    )

    def distilled():
        return [
            digest(forest) for forest in task.learn(Journal(tmp_path / "journal"), None)["space"]._distilled
        ]

    whole = distilled()
    lines = (tmp_path / "journal").read_bytes().splitlines(keepends=True)
    (tmp_path / "journal").write_bytes(b"".join(lines[:-9]))
    monkeypatch.setattr(distillation, "learn_tree", lambda *_: pytest.fail("a start was learned again"))
    assert distilled() == whole
    assert (tmp_path / "journal").read_bytes().count(b"\n") == len(lines)
