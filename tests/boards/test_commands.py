"""`explore --board`, `bitstream` and `board` as a user types them."""

import json
import os
from contextlib import ExitStack

import numpy as np
import pytest
from axcgen.boards import exploring
from axcgen.boards.bitstream import Build
from axcgen.boards.description import load_board
from axcgen.boards.link import open_link
from axcgen.boards.refusal import BRIDGE_LUTS, SITES_PER_LUT6
from axcgen.boards.system import System
from axcgen.sim.board import simulated_board
from axcgen.sim.runner import find_simulator
from sklearn.ensemble import RandomForestClassifier

import axcgen
from axcgen.eda.verilog import generate
from axcgen.options import CircuitOptions
from tests.conftest import skip_unless

SEARCH = {"generations": 2, "population": 8, "jobs": 1, "max_loss": 50, "keep_structure": True}


@pytest.fixture(scope="module")
def forest(iris):
    return RandomForestClassifier(5, max_depth=4, random_state=0).fit(*iris)


@pytest.fixture(scope="module")
def plain_run(iris, forest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("boards") / "a run"
    axcgen.explore(*iris, model=forest, output=folder, **SEARCH)
    return folder


@pytest.fixture(scope="module")
def table(iris, tmp_path_factory):
    path = tmp_path_factory.mktemp("boards") / "iris.csv"
    np.savetxt(path, np.column_stack(iris), "%d", ",", header="a,b,c,d,class", comments="")
    return path


def test_the_two_commands(cli, plain_run, table, forest, iris, tmp_path):
    skip_unless(find_simulator(), "needs a Verilog simulator")
    built = cli(
        "bitstream", plain_run, "--board", "arty-a7", "-o", tmp_path, "--point", "exact", "--pipeline", 2
    )
    assert "Warning" not in built.stderr and "Unused" not in built.stderr
    assert {path.suffix for path in tmp_path.iterdir()} == {".v", ".xdc", ".tcl", ".json"}
    words = ["--port", "sim", "--rows", 40, "--point", "exact", "--pipeline", 2, "--json"]
    result = json.loads(cli("board", plain_run, table, *words).stdout)
    assert (result["rows"], result["mismatches"]) == (40, 0) and result["rows_per_second"] > 0
    assert result["accuracy"] == pytest.approx(100 * forest.score(iris[0][:40], iris[1][:40]))
    assert f"fingerprint {result['fingerprint']}" in built.stdout


def test_a_missing_port_is_one_line(cli, plain_run, table, tmp_path):
    said = cli("board", plain_run, table, "--port", tmp_path / "ttyUSB1", status=2).stderr
    assert "no such port" in said.splitlines()[-1]


@pytest.fixture
def placed(monkeypatch):
    """Stands in for place and route, and lists the designs that it was given."""

    class Placer(list):
        too_large = False

        def __call__(self, design, board, end):
            self.append(design)
            if self.too_large:
                return {"shortage": "too much"}
            sizes = {"luts": 900 + len(self), "flip_flops": 400, "brams": 8, "dsps": 0}
            figures = {"board": board.name, **sizes, "fmax_mhz": 30.0, "pipeline": 1}
            return Build(board=board, stem="axc_board", figures=figures, files={"bin": str(len(self))})

    monkeypatch.setattr(exploring, "_try_build", placer := Placer())
    return placer


def test_the_front_keeps_to_the_device(iris, forest, plain_run, board_file, placed, tmp_path):
    costs = [point["cost"] for point in axcgen.open_run(plain_run).front]
    limit = costs[-2] - 1
    board = board_file(BRIDGE_LUTS + int(limit * SITES_PER_LUT6["ice40"]))
    axcgen.explore(*iris, model=forest, board=board, output=tmp_path / "run", **SEARCH)
    front = axcgen.open_run(tmp_path / "run").front
    assert len(front) > 1 and all(point["cost"] <= limit for point in front[:-1])
    assert sorted(point["placed_luts"] - 900 for point in front) == list(range(1, len(front) + 1))

    axcgen.explore(*iris, model=forest, board=board, output=tmp_path / "run", **SEARCH)
    assert len(placed) == len(front)


def test_a_point_that_proves_too_large_leaves_the_front(iris, forest, plain_run, placed, tmp_path):
    placed.too_large = True
    axcgen.explore(*iris, model=forest, board="icebreaker", output=tmp_path / "run", **SEARCH)
    assert len(placed) == len(axcgen.open_run(plain_run).front) > 1
    assert [(p["id"], p["fits_board"]) for p in axcgen.open_run(tmp_path / "run").front] == [("exact", False)]


def test_each_point_is_programmed_and_measured(iris, forest, placed, mock_program, monkeypatch, tmp_path):
    """The port is a link to a pseudo-terminal, and programming puts a simulated board behind it."""
    skip_unless(find_simulator(), "needs a Verilog simulator")
    port, programmed = tmp_path / "ttyUSB1", tmp_path / "programmed"
    mock_program("iceprog", f'cat "$1" > "{programmed}"')
    program, blank = Build.program, os.openpty()
    port.symlink_to(os.ttyname(blank[1]))
    with ExitStack() as fpga:

        def program_and_boot(self, folder):
            program(self, folder)
            fpga.close()
            rtl = generate(placed[int(programmed.read_text()) - 1], CircuitOptions(pipeline=1))
            system = System(rtl=rtl, board=load_board("icebreaker"), mhz=12, baud=2_000_000)
            port.unlink()
            port.symlink_to(fpga.enter_context(simulated_board(system, 0)).port)

        monkeypatch.setattr(Build, "program", program_and_boot)
        monkeypatch.setattr("axcgen.boards.session.open_link", lambda *where: open_link(*where, patience=30))
        run = axcgen.explore(*iris, model=forest, board="icebreaker", port=str(port), **SEARCH)
    for end in blank:
        os.close(end)
    assert len({point["board_accuracy"] for point in run.front}) > 1
    for point in run.front:
        assert point["board_accuracy"] == pytest.approx(point["heldout_accuracy"])
        assert not point["board_simulated"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"port": "sim"}, "--port needs --board"), ({"board": "icebreaker", "port": "no-port"}, "no such port")],
)
def test_a_bad_set_up_is_refused_before_the_search(iris, forest, tmp_path, options, message):
    with pytest.raises(axcgen.InputError, match=message):
        axcgen.explore(*iris, model=forest, output=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
