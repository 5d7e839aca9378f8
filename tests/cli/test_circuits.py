import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.datasets import load_wine

import axcgen
from tests.conftest import ROOT, skip_unless


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds "my run" and "my rows.csv"."""
    folder = tmp_path_factory.mktemp("circuits")
    wine = load_wine()
    pd.DataFrame(wine.data, columns=wine.feature_names).assign(label=wine.target).to_csv(
        folder / "my rows.csv", index=False
    )
    search = {"population": 4, "generations": 1, "jobs": 1, "keep_structure": True}
    axcgen.explore(folder / "my rows.csv", trees=3, depth=3, output=folder / "my run", **search)
    return folder


def test_a_written_circuit_is_synthesised_and_simulated(cli, home):
    skip_unless(shutil.which("iverilog"), "needs Icarus Verilog")
    written = cli(
        "verilog", "my run", "--point", "exact", "-o", "my rtl", "--name", "wine", "--scores", cwd=home
    )
    report = json.loads(cli("synth", "my run", "--rtl", "my rtl", "--json", cwd=home).stdout)
    assert report["fingerprint"] in written.stdout
    assert (report["point"], report["target"], report["luts"]) == ("exact", "lut6", report["exact"]["luts"])
    assert [part["name"] for part in report["parts"]] == ["comparators", "trees", "vote", "other"]

    simulate = ["simulate", "my run", "my rows.csv", "--rtl", "my rtl", "--rows", 100, "--json"]
    result = json.loads(cli(*simulate, cwd=home).stdout)
    assert (result["rows"], result["mismatches"], result["fingerprint"]) == (100, 0, report["fingerprint"])
    verilog = home / "my rtl" / "wine.v"
    verilog.write_text(verilog.read_text().replace(" + ", " - ", 1))
    failed = cli(*simulate, cwd=home, status=1)
    assert json.loads(failed.stdout)["mismatches"] > 0
    assert "circuit and emulator disagree: sample" in failed.stderr


def test_the_manuals_example_prints_the_emulators_classes(home, tmp_path):
    skip_unless(shutil.which("iverilog"), "needs Icarus Verilog")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "circuits.md").read_text(), re.S))
    pd.read_csv(home / "my rows.csv")[::70].to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "example.v").write_text(blocks["verilog"])
    point = axcgen.open_run(home / "my run").point("exact")
    bits = point.verilog(tmp_path / "rtl").manifest["input_bits"]
    for command in (
        [sys.executable, "-c", blocks["python"]],
        ["iverilog", f"-Pexample.INPUT_BITS={bits}", "-o", "example", "example.v", "rtl/axc.v"],
        ["vvp", "example"],
    ):
        printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    expected = point.scores(tmp_path / "data.csv").argmax(1).tolist()
    assert list(map(int, re.findall(r"class (\d)", printed))) == expected and len(set(expected)) > 1


def test_synth_prints_the_fronts_count_beside_the_exact_one(cli, home):
    run = axcgen.open_run(home / "my run")
    cheapest, exact = run.front[0], run.point("exact").figures
    table = cli("synth", "my run", "--point", cheapest["id"], cwd=home).stdout
    assert re.search(rf"^point {cheapest['id']} +{cheapest['cost']:,.0f} ", table, re.M)
    assert re.search(rf"^exact +{exact['cost']:,.0f} ", table, re.M)


def test_asic_figures_say_where_they_come_from(cli, home):
    done = cli("synth", "my run", "--target", "asic", cwd=home)
    assert re.search(r"area +delay \(ns\) +power \(mW\)", done.stdout)
    assert "generic library" in done.stdout + done.stderr


def test_a_timeout_names_the_log_and_keeps_the_run(cli, home):
    before = sorted((home / "my run").rglob("*"))
    done = cli("synth", "my run", "--name", "slow", "--timeout", 0.001, cwd=home, status=1)
    assert re.search(r"Yosys ran out of time.*; see .*\.log$", done.stderr)
    assert sorted((home / "my run").rglob("*")) == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["verilog", "my run", "-o", "out", "--name", "wire"], "keyword"),
        (["synth", "my run", "--liberty", "my rows.csv"], "not a usable Liberty file"),
        (["synth", "my run", "--rtl", "absent"], "not a folder"),
        (["simulate", "my run", "my rows.csv"], "no Verilog simulator"),
    ],
)
def test_bad_input_gets_one_line(cli, home, monkeypatch, words, message):
    monkeypatch.setenv("PATH", str(home))
    (line,) = cli(*words, cwd=home, status=2).stderr.splitlines()
    assert message in line
