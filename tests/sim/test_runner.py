import re
import shutil
import subprocess
import tempfile
from dataclasses import replace

import numpy as np
import pytest
from axcgen.sim.runner import find_simulator, simulate
from axcgen.sim.simulators import run_cocotb
from axcgen.sim.testbench import expected_answers, write_vectors

from axcgen.errors import InputError, ToolError
from tests.conftest import skip_unless
from tests.toy import CODES, Toy, toy_point


@pytest.fixture(autouse=True)
def icarus():
    skip_unless(shutil.which("iverilog"), "needs Icarus Verilog")


@pytest.fixture(scope="module")
def rtl():
    return toy_point().rtl(scores=True)


def edited(rtl, pattern, replacement):
    text, count = re.subn(pattern, replacement, rtl.text, count=1)
    assert count == 1
    return replace(rtl, text=text)


def test_one_row_a_clock_and_stalls_that_stall(rtl):
    free = simulate(rtl, Toy(), CODES, "icarus", stalls=False)
    assert (free["mismatches"], free["cycles"], free["latency"], free["cycles_per_sample"]) == (0, 201, 1, 1)
    stalled = simulate(rtl, Toy(), CODES, "icarus")
    assert (stalled["rows"], stalled["mismatches"]) == (200, 0)
    assert stalled["cycles"] > 250


@pytest.mark.parametrize("simulator", ["icarus", "amaranth"])
@pytest.mark.parametrize(("rows", "bare"), [(1, False), (50, False), (50, True)])
def test_a_point_simulates(simulator, rows, bare):
    result = toy_point().simulate(CODES, rows=rows, simulator=simulator, bare=bare, scores=True)
    assert (result["simulator"], result["rows"], result["mismatches"]) == (simulator, rows, 0)


def test_one_flipped_gate_fails(rtl):
    result = simulate(edited(rtl, r" \^ ", " | "), Toy(), CODES, "icarus")
    a, b = CODES.T
    assert result["mismatches"] == np.count_nonzero(a ^ b != a | b)
    assert re.match(r"sample \d+: the circuit answers 0x\w+, the emulator 0x", result["problem"])


def test_amaranths_simulator_can_fail_too(monkeypatch):
    monkeypatch.setattr(Toy, "scores", lambda self, codes, jobs=None: codes.astype(np.int64))
    assert toy_point().simulate(CODES, simulator="amaranth")["mismatches"] > 0


@pytest.mark.parametrize(
    ("pattern", "replacement", "problem"),
    [
        (r"assign advance = .*;", "assign advance = 1;", "changed or was withdrawn"),
        (r"assign advance = .*;", "assign advance = 0;", "stopped"),
        (
            r"assign m_axis_tvalid = .*;",
            "assign m_axis_tvalid = valid_0 & m_axis_tready;",
            "stopped|withdrawn",
        ),
        (r"assign s_axis_tready = .*;", "assign s_axis_tready = 1'bx;", "undefined"),
        (r"assign m_axis_tlast = .*;", "assign m_axis_tlast = 1;", "tlast"),
        (r"if \(rst\) valid_0", "if (1'b0) valid_0", "no sample asked for"),
        (r"valid_0 <= s_axis_tvalid", "valid_0 <= s_axis_tvalid | valid_0", "no sample asked for"),
        (r"assign second_wins = .*;", "assign second_wins = 1'bx;", "undefined bits"),
    ],
    ids=["no stall", "deadlock", "valid waits for ready", "X", "tlast", "no reset", "extra answer", "X data"],
)
def test_each_broken_rule_is_caught(rtl, pattern, replacement, problem):
    result = simulate(edited(rtl, pattern, replacement), Toy(), CODES, "icarus")
    assert result["mismatches"] > 0
    assert re.search(problem, result["problem"])


def test_a_wrong_layer_is_named_even_if_the_answer_is_right():
    point = toy_point(heavy=True)
    rtl = edited(point.rtl(), r"assign y = \{ second", "assign y = { second ^ 16'h0100")
    result = simulate(rtl, point.design, CODES, "icarus")
    right = point.design.probe_beats(CODES, None)[0].view(np.int8)[0, 3]
    place = f"sample 1, at [1, 1]: the circuit has {right ^ 1}, the emulator {right}"
    assert result["problem"] == f"layer scores differs first in {place}"
    assert result["mismatches"] == 200


def test_verilator_agrees_with_icarus_in_paths_with_spaces(tmp_path, monkeypatch):
    skip_unless(shutil.which("verilator"), "needs Verilator")
    (tmp_path / "my files").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "my files"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    point = toy_point(heavy=True)
    for rows in (200, 7):  # the second run takes the first one's build
        icarus, verilator = (
            point.simulate(CODES, rows=rows, simulator=name) for name in ("icarus", "verilator")
        )
        assert verilator == icarus | {"simulator": "verilator", "mismatches": 0, "layers_compared": 1}


def test_cocotbext_axi_drives_the_ports(rtl, tmp_path):
    write_vectors(tmp_path, rtl, Toy(), CODES)
    run_cocotb("icarus", {"design.v": rtl.text}, "axc", "tests.sim.axi_check", tmp_path)
    assert (tmp_path / "received.hex").read_text() == (tmp_path / "expected.hex").read_text()


def test_the_plain_testbench_passes_and_can_fail(tmp_path):
    def verdict():
        subprocess.run(["iverilog", "-g2005", "-o", "bench", "axc.v", "axc_tb.v"], cwd=tmp_path, check=True)
        return subprocess.run(["vvp", "bench"], cwd=tmp_path, capture_output=True, text=True).stdout

    rtl = toy_point().verilog(tmp_path, vectors=CODES, rows=30, scores=True)
    assert (tmp_path / "input.hex").read_text().split() == [
        f"{b & 255:02x}{a & 255:02x}" for a, b in CODES[:30].tolist()
    ]
    assert verdict().startswith("PASS: 30 samples")
    edited(rtl, r" \^ ", " | ").write(tmp_path)
    assert verdict().splitlines()[-1].startswith("FAIL: 30 samples")


def test_answer_fields():
    scores = np.array([[-1, 5, 5]])
    assert expected_answers({"output_bits": 24, "scores": {"lsb": 8, "bits": 4}}, scores).tolist() == [
        [1, 0x5F, 5]
    ]
    outputs = [{"lsb": 0, "bits": 3}, {"lsb": 3, "bits": 5}, {"lsb": 8, "bits": 8}]
    assert expected_answers({"output_bits": 16, "outputs": outputs}, scores).tolist() == [[5 << 3 | 7, 5]]


def test_verilog_that_does_not_compile_is_a_tool_error(rtl):
    with pytest.raises(ToolError, match=r"Icarus failed: design\.v:\d+: syntax error; see "):
        simulate(edited(rtl, "assign", "as sign"), Toy(), CODES, "icarus")


def test_another_runs_circuit_is_refused(rtl):
    with pytest.raises(InputError, match="another input word"):
        simulate(replace(rtl, manifest=rtl.manifest | {"input_bits": 24}), Toy(), CODES)


def test_a_missing_or_old_simulator_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for program in ("verilator", "make"):
        (tmp_path / program).write_text("#!/bin/sh\necho Verilator 5.006\n")
        (tmp_path / program).chmod(0o700)
    assert find_simulator() is None
    with pytest.raises(InputError, match="no Verilog simulator on PATH; install Icarus"):
        toy_point().simulate(CODES)
    with pytest.raises(InputError, match=r"needs Verilator 5\.036 or later"):
        toy_point().simulate(CODES, simulator="verilator")
