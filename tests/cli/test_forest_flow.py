"""The commands on a forest, as a user runs them."""

import json
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import skops.io
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import axcgen

QUICK = ("--trees", 3, "--depth", 3, "--population", 8, "--generations", 3, "--method", "paper")


@pytest.fixture(scope="module")
def wine():
    X, y = load_wine(return_X_y=True, as_frame=True)
    return X.assign(**{"class": np.array(["barolo", "grignolino", "barbera"])[y]})


@pytest.fixture(scope="module")
def table(wine, tmp_path_factory):
    path = tmp_path_factory.mktemp("my data") / "wine list.csv"
    wine.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def run(cli, table):
    """Moved after it was made, and its input deleted."""
    copy = shutil.copy(table, table.with_name("copy.csv"))
    cli("explore", copy, *QUICK, "-o", table.with_name("first place"))
    copy.unlink()
    return table.with_name("first place").rename(table.with_name("my run"))


def refusal(cli, *words):
    lines = [line for line in cli(*words, status=2).stderr.splitlines() if line.startswith("axcgen:")]
    assert len(lines) == 1
    return lines[0]


def test_from_front_to_simulation(cli, run, table, wine, tmp_path):
    front = json.loads(cli("front", run, "--json").stdout)
    assert {point["cost_source"] for point in front["points"]} == {"yosys"}
    assert "+/-" in cli("front", run).stdout
    point = front["points"][0]
    cli("verilog", run, "--point", point["id"], "-o", tmp_path)
    assert json.loads(cli("synth", run, "--point", point["id"], "--json").stdout)["luts"] == point["cost"]
    check = json.loads(
        cli("simulate", run, table, "--point", point["id"], "--rtl", tmp_path, "--json").stdout
    )
    assert (check["rows"], check["mismatches"]) == (178, 0)
    assert (np.array(cli("predict", run, table).stdout.split()) == wine["class"]).mean() > 0.85


def test_same_command_is_done_and_another_is_refused(cli, run, table):
    before = (run / "run.json").read_bytes()
    assert "already holds" in cli("explore", table, *QUICK, "-o", run).stderr
    assert "another run" in refusal(cli, "explore", table, *QUICK, "--seed", 1, "-o", run)
    assert "not a run" in refusal(cli, "explore", table, *QUICK, "-o", table.parent)
    assert (run / "run.json").read_bytes() == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopped_run_resumes_to_the_same_front(cli, run, table, tmp_path, stop):
    words = ["explore", table, *QUICK, "-o", tmp_path / "run"]
    process = subprocess.Popen([sys.executable, "-m", "axcgen", *map(str, words)], stderr=subprocess.DEVNULL)
    while not (tmp_path / "run" / "journal.jsonl").exists():
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(stop)
    assert process.wait() != 0
    assert "unfinished" in refusal(cli, "front", tmp_path / "run")
    assert "Resuming" in cli(*words).stderr
    assert axcgen.open_run(tmp_path / "run").front == axcgen.open_run(run).front


def test_damaged_run_is_named(run, tmp_path):
    for at, file in enumerate([run / "run.json", *(run / "parts").iterdir()]):
        copy = shutil.copytree(run, tmp_path / str(at))
        (copy / file.relative_to(run)).write_bytes(file.read_bytes()[:-9])
        with pytest.raises(axcgen.InputError, match="damaged"):
            axcgen.open_run(copy).save(tmp_path / "saved")


def test_newer_format_is_named(run, tmp_path):
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(axcgen.InputError, match="format 99"):
        axcgen.open_run(tmp_path)


def test_loss_walk_stops_before_the_first_point_past_it():
    points = [
        {"id": name, "heldout_loss": loss} for name, loss in [("a", 0), ("b", 2), ("c", 1), ("exact", 0)]
    ]
    run = axcgen.Run({"front": {"points": points}}, None, None)
    assert [run.figures(f"loss:{n}")["id"] for n in (0.5, 1, 2)] == ["exact", "c", "a"]


def test_unknown_point_and_missing_file(cli, run, tmp_path):
    assert "unknown point 'best'" in refusal(cli, "verilog", run, "--point", "best", "-o", tmp_path)
    assert "nowhere.csv" in refusal(cli, "explore", tmp_path / "nowhere.csv", "-o", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table.iloc[:0], "rows|empty"),
        (lambda table: table.assign(ash=["1.2"] * 177 + ["lots"]), "ash.*lots|lots.*ash"),
        (lambda table: table.drop(columns="hue"), "hue"),
        (lambda table: table.replace("barolo", "merlot"), "merlot"),
        (lambda table: table[table["class"] == "barolo"], "single class"),
    ],
)
def test_bad_table_is_named(wine, tmp_path, spoil, cause):
    forest = RandomForestClassifier(2).fit(wine.iloc[:, :-1], wine["class"])
    spoil(wine).to_csv(tmp_path / "bad.csv", index=False)
    with pytest.raises(axcgen.InputError, match=cause):
        axcgen.explore(tmp_path / "bad.csv", model=forest, output=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_model_file(cli, wine, table, tmp_path):
    X = wine.iloc[:, :-1]
    forest = RandomForestClassifier(3, random_state=0).fit(X[::2], wine["class"][::2])
    skops.io.dump(forest, tmp_path / "forest.skops")
    assert cli("predict", tmp_path / "forest.skops", table).stdout.split() == forest.predict(X).tolist()
    skops.io.dump(RandomForestRegressor(2).fit(X, X["hue"]), tmp_path / "r.skops")
    assert "regressor" in refusal(cli, "predict", tmp_path / "r.skops", table)


def test_python_interface(tmp_path):
    X, y = load_wine(return_X_y=True)
    forest = RandomForestClassifier(3, max_depth=3, random_state=0).fit(X[::2], y[::2])
    run = axcgen.explore(X[1::2], y[1::2], model=forest, population=6, generations=1, jobs=1)
    np.testing.assert_array_equal(run.point("exact").predict(X), forest.predict(X))
    run.save(tmp_path / "run")
    reopened = axcgen.open_run(tmp_path / "run")
    assert reopened.front == run.front
    np.testing.assert_array_equal(reopened.point("p01").predict(X), run.point("p01").predict(X))
