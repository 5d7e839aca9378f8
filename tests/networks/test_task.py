import json
from dataclasses import replace

import numpy as np
import pytest
from distributed import LocalCluster

import axcgen
from axcgen.errors import InputError
from axcgen.models import load_model
from axcgen.multipliers.catalog import find_multiplier
from axcgen.multipliers.design import EXACT
from axcgen.networks.spaces import tuned_weights
from axcgen.networks.task import prepare
from axcgen.options import ExploreOptions, ModelOptions
from axcgen.search.estimators import RankedEstimator, choose_estimator
from axcgen.search.scoring import Scoring
from tests.networks.cases import digits


@pytest.fixture(scope="module")
def samples(shared):
    return digits(shared, 1600)


def test_tuning_follows_alwann():
    multiplier = find_multiplier("mul8s_1KX5")
    table, tuned = multiplier.table, tuned_weights(multiplier)
    for w in (-128, -37, 0, 5, 127):
        errors = [sum(abs(table[a + 128, other] - a * w) for a in range(-128, 128)) for other in range(256)]
        assert errors[int(tuned[w + 128]) + 128] == min(errors)
    assert tuned_weights(EXACT).tolist() == list(range(-128, 128))


def test_the_papers_energy_is_macs_times_published_power(lenet, samples):
    task = prepare(lenet, samples, None, None, ExploreOptions(scale="1/255", method="paper"))
    assert task.space.upper.tolist() == [12] * 5
    design = task.space.design(np.array([12, 0, 0, 0, 0]))
    assert design.describe()["summary"] == "1L12 1KV6*4"
    assert task.pricing.terms(design) @ task.pricing.weights == pytest.approx(
        1 - 117_600 / 416_520 * (1 - 0.052 / 0.425)
    )
    assert task.pricing.terms(task.exact) @ task.pricing.weights == 1
    assert task.pricing.source == "published"


def test_calibration_rows_score_nothing(lenet, samples):
    options = ExploreOptions(scale="1/255", multipliers="paper")
    task = prepare(lenet, samples, None, None, options)
    assert (len(task.search), task.facts["calibration_rows"], len(task.heldout)) == (900, 300, 400)
    assert len(prepare(lenet, samples, samples.take(slice(50)), None, options).search) == 1200


def test_the_default_beats_the_papers_method_and_ignores_the_number_of_jobs(shared, samples):
    def front(**options):
        model = shared / "tflite" / "lenet5.tflite"
        run = axcgen.explore(
            samples.values, samples.labels, model=model, scale="1/255", population=6, generations=3, **options
        )
        return run.front

    best, paper = front(jobs=1), front(method="paper")
    assert best == front(jobs=3)
    cheapest = [
        min(point["cost"] for point in points if point["heldout_loss"] <= 1.5) for points in (best, paper)
    ]
    assert cheapest[0] < cheapest[1] / 2


def test_a_runs_point_predicts_with_the_remembered_scale(cli, shared, samples, tmp_path):
    data, run = tmp_path / "some digits.npz", tmp_path / "a run"
    np.savez(data, x=samples.values[:400], y=samples.labels[:400])
    model = shared / "tflite" / "lenet5.tflite"
    options = ["--scale", "1/255", "--method", "paper", "--population", 4, "--generations", 2]
    cli("explore", data, "--model", model, "--test", data, *options, "-o", run)
    point = json.loads(cli("front", run, "--json").stdout)["points"][0]
    assert [set(layer) for layer in point["layers"]] == [{"name", "macs", "multiplier", "swapped"}] * 5
    labels = np.array(cli("predict", run, data, "--point", point["id"]).stdout.split(), int)
    assert 100 * np.mean(labels == samples.labels[:400]) == pytest.approx(point["heldout_accuracy"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda s: s, {}, "saturate.* try --scale 1/255$"),
        (
            lambda s: replace(s, values=s.values / 255),
            {"scale": "1/255"},
            "only 2 of .* codes.* try --scale 1$",
        ),
        (
            lambda s: replace(s, values=s.values / 255),
            {"scale": -1, "offset": 1},
            "% with --scale 1; use that",
        ),
        (lambda s: replace(s, labels=s.labels[::-1]), {"scale": "1/255"}, "near chance; check --scale"),
        (lambda s: replace(s, values=s.values[:, 1:]), {}, "28 x 28 x 1 .* 27 x 28 x 1"),
        (lambda s: replace(s, classes=tuple(range(1, 11))), {"scale": "1/255"}, "doesn't know the label 10"),
        (lambda s: s, {"trees": 3}, "--trees does not apply to networks"),
    ],
)
def test_bad_input_is_refused_before_the_search(lenet, samples, change, options, message):
    with pytest.raises(InputError, match=message):
        prepare(lenet, change(samples), None, None, ExploreOptions(**options))


def test_unit_pixels_for_a_model_of_bytes_are_refused(shared):
    model = load_model(shared / "tflite" / "resnet8.tflite", ModelOptions())
    images = replace(digits(shared, 4), values=np.random.default_rng(0).random((4, 32, 32, 3)))
    with pytest.raises(InputError, match=r"try --scale 255$"):
        model.for_samples(images, ModelOptions())


def test_named_labels_stand_for_the_classes_in_sorted_order(lenet, samples):
    named = replace(samples, classes=tuple("abcdefghij"))
    task = prepare(lenet, named, None, None, ExploreOptions(scale="1/255", method="paper"))
    assert task.exact.classes == named.classes


def small_search(shared, samples, **options):
    model, sizes = shared / "tflite" / "lenet5.tflite", {"population": 4, "generations": 3} | options
    return axcgen.explore(
        samples.values, samples.labels, model=model, scale="1/255", multipliers="paper", **sizes
    )


def test_sampled_rows_steer_but_every_point_is_true_on_all_rows(shared, samples):
    search, others = samples.take(slice(1200)), samples.take(slice(1200, None))
    others = (others.values, others.labels)
    run = small_search(shared, search, train=others, test=others, max_loss=2, generations=8, jobs=1)
    assert len(run.front) > 1 and run.summary["search"]["rows_per_candidate"] < 900
    for point in run.front:
        accuracy = 100 * np.mean(run.point(point["id"]).predict(search.values) == search.labels)
        assert point["accuracy"] == pytest.approx(accuracy) and point["loss"] <= 2


def test_an_interrupted_search_resumes_to_the_same_front(shared, samples, tmp_path, monkeypatch):
    estimate, calls = Scoring.estimate, []

    def interrupt_once(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return estimate(*arguments)

    whole = small_search(shared, samples).front
    monkeypatch.setattr(Scoring, "estimate", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        small_search(shared, samples, output=tmp_path / "run")
    assert small_search(shared, samples, output=tmp_path / "run").front == whole
    assert len(calls) == 4


def test_a_spent_budget_still_gives_a_confirmed_point(shared, samples):
    run = small_search(shared, samples, budget=1, started=0, generations=None, jobs=1)
    assert run.summary["search"]["candidates"] == 2 and len(run.front) > 1


def test_a_cluster_gives_the_same_front(shared, samples):
    options = {"n_workers": 1, "processes": False, "protocol": "tcp://", "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster:
        remote = small_search(shared, samples, generations=2, scheduler=cluster.scheduler_address)
    assert remote.front == small_search(shared, samples, generations=2).front


def test_algorithm_2s_options_bring_it_back(lenet, samples):
    options = ExploreOptions(scale="1/255", multipliers="paper", rank_alpha=0.2)
    assert type(choose_estimator(prepare(lenet, samples, None, None, options), options)) is RankedEstimator


@pytest.mark.parametrize("count", [1, 12])
def test_a_handful_of_calibration_images_still_gives_a_front(shared, samples, count):
    train = (samples.values[:count], samples.labels[:count])
    run = small_search(shared, samples.take(slice(100, 700)), train=train, generations=1)
    assert run.figures("loss:1")["cost"] < 0.8
