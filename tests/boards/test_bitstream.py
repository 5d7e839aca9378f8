import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from axcgen.boards.bitstream import build
from axcgen.boards.choices import Choices
from axcgen.boards.clocks import pll_dividers
from axcgen.boards.description import catalog, load_board

from axcgen.eda import nextpnr
from axcgen.errors import InputError, ToolError
from axcgen.models import load_model
from axcgen.options import CircuitOptions, ModelOptions
from axcgen.point import Point
from tests.conftest import skip_unless

pytestmark = pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")


def test_an_icebreaker_is_built_and_programmed(point, tmp_path, mock_program):
    mock_program("iceprog", 'cp "$1" programmed; echo chatter')
    folder = tmp_path / "with space"
    result = point.bitstream("icebreaker", folder, program=True)
    image = (folder / "axc_board.bin").read_bytes()
    assert b"\x7e\xaa\x99\x7e" in image[:16] and len(image) > 100_000  # the iCE40's sync word
    assert (folder / "programmed").read_bytes() == image
    log = (folder / "axc_board.log").read_text()
    assert result["luts"] == int(re.search(r"ICESTORM_LC: +(\d+)/ *5280", log)[1])
    assert result["fmax_mhz"] == pytest.approx(
        float(re.findall(r"([\d.]+) MHz \(PASS at 12", log)[-1]), abs=0.01
    )
    assert result["fingerprint"] == point.rtl(pipeline=result["pipeline"]).fingerprint
    assert json.loads((folder / "axc_board.json").read_text())["luts"] == result["luts"]


def test_a_ulx3s_meets_100_mhz(point, tmp_path):
    result = point.bitstream("ulx3s-85f", tmp_path)
    assert result["fmax_mhz"] >= result["clock_mhz"] == 100
    assert b"LFE5U-85F" in (tmp_path / "axc_board.bit").read_bytes()[:64]
    # nextpnr works this out from the oscillator and the PLL's dividers.
    assert "Derived frequency constraint of 100.0 MHz" in (tmp_path / "axc_board.log").read_text()


@pytest.mark.parametrize("mhz", [50, 75, 100])
def test_the_plls_dividers_are_those_of_ecppll(mhz):
    printed_by_ecppll = {50: (1, 2, 12), 75: (1, 3, 8), 100: (1, 4, 6)}
    assert pll_dividers(load_board("ulx3s-85f"), mhz) == printed_by_ecppll[mhz]


@pytest.fixture
def mock_tools(monkeypatch):
    """Synthesis gives `luts`, and each placement the next of `fmax`. Returns the seeds that were placed."""

    def install(luts, *fmax, brams=8):
        figures = {"luts": luts, "flip_flops": 10, "brams": brams, "dsps": 0, "carries": 0}
        seeds = []

        def place(target, device, constraints, mhz, folder, *, seed, timeout):
            seeds.append(seed)
            (folder / "log").write_text("critical path")
            return nextpnr.Placement(used={}, fmax_mhz=fmax[len(seeds) - 1], log=folder / "log")

        monkeypatch.setattr(nextpnr, "synthesize_netlist", lambda *_, **__: figures)
        monkeypatch.setattr(nextpnr, "place_and_route", place)
        monkeypatch.setattr(nextpnr, "pack", lambda *_: b"image")
        return seeds

    return install


def test_a_slow_design_gets_a_deeper_pipeline_and_a_near_miss_another_seed(point, tmp_path, mock_tools):
    seeds = mock_tools(900, 5, 11.9, 12.1)
    result = point.bitstream("icebreaker", tmp_path)
    assert seeds == [1, 1, 2]
    assert result["pipeline"] == point.rtl().manifest["max_pipeline"]


def test_missed_timing_is_a_failure_and_writes_nothing(point, tmp_path, mock_tools):
    mock_tools(900, 9)
    with pytest.raises(ToolError, match=r"missed timing.* 9.0 MHz on icebreaker, not 12") as failure:
        point.bitstream("icebreaker", tmp_path / "out", pipeline=1)
    assert not (tmp_path / "out").exists()
    assert Path(str(failure.value).split(" is in ")[1]).read_text() == "critical path"


FRONT = [
    {"id": f"p0{at}", "cost": cost, "heldout_loss": 3.0 - at} for at, cost in enumerate([900, 1500, 3000])
]


def test_a_design_too_large_is_not_placed_and_the_refusal_says_what_fits(point, tmp_path, mock_tools):
    seeds = mock_tools(9000)
    large = Point(point.design, {"id": "exact", "cost": 4000}, point.stimulus)
    with pytest.raises(
        InputError, match=r"9,000 LUTs, and icebreaker has 5,280; --board arty-a7 .* --point p01"
    ):
        large.bitstream("icebreaker", tmp_path, front=FRONT)
    assert not seeds


def test_no_smaller_circuit_is_tried_for_want_of_block_ram(point, tmp_path, mock_tools, caplog):
    mock_tools(900, brams=40)
    with caplog.at_level("INFO", "axcgen"), pytest.raises(InputError, match="40 block RAMs"):
        point.bitstream("icebreaker", tmp_path)
    assert caplog.text.count("Synthesising") == 1


def test_a_hopeless_design_is_not_even_synthesised(point, tmp_path, monkeypatch):
    monkeypatch.delattr(nextpnr, "synthesize_netlist")
    huge = Point(point.design, {"id": "exact", "cost": 40_000}, point.stimulus)
    with pytest.raises(InputError, match=r"about 64,800 LUTs.*--board ulx3s-85f.* --point p01"):
        huge.bitstream("icebreaker", tmp_path, front=FRONT)


@pytest.fixture(scope="module")
def lenet(shared):
    return load_model(shared / "tflite" / "lenet5.tflite", ModelOptions())


def test_a_network_gets_the_fewest_multipliers_that_keep_up_with_the_link(lenet):
    slow, fast = (Choices(lenet, CircuitOptions(), "ecp5", 50, baud) for baud in (2_000_000, 10_000_000))
    options = fast.first()
    assert slow.first().macs < options.macs
    image_cycles = 28 * 28 * 10 * 50e6 / 10_000_000
    halved = fast.smaller(options, 1.1)
    assert fast.manifest(options)["latency"] <= 1.2 * image_cycles < fast.manifest(halved)["latency"]
    assert fast.smaller(slow.first(), 3).macs == 5  # one for each layer
    assert fast.smaller(CircuitOptions(macs=5), 3) is None
    assert Choices(lenet, CircuitOptions(macs=64), "ecp5", 50, 9600).first().macs == 64


def test_weights_that_cannot_fit_are_refused_before_synthesis(lenet, monkeypatch):
    monkeypatch.delattr(nextpnr, "synthesize_netlist")
    with pytest.raises(InputError, match="block RAMs, and icebreaker has 30; --board"):
        build(lenet, load_board("icebreaker"), CircuitOptions())


def test_a_failing_programmer_is_reported_and_the_bitstream_kept(point, tmp_path, mock_tools, mock_program):
    mock_tools(900, 20)
    mock_program("iceprog", "echo 'Error: no FTDI device'; exit 2")
    with pytest.raises(ToolError, match="iceprog failed: Error: no FTDI device"):
        point.bitstream("icebreaker", tmp_path, program=True)
    assert (tmp_path / "axc_board.bin").read_bytes() == b"image"


@pytest.mark.parametrize(("slack", "last_command"), [(0.4, "program_hw_devices"), (-0.1, "get_timing_paths")])
def test_the_vivado_project_programs_only_if_timing_is_met(point, tmp_path, slack, last_command, monkeypatch):
    """Vivado is not at hand, so a plain Tcl shell runs the script with each of Vivado's commands logged."""
    skip_unless(shutil.which("tclsh"), "needs tclsh")
    cells = {"luts": 5, "flip_flops": 5, "brams": 0, "dsps": 0}
    monkeypatch.setattr("axcgen.boards.bitstream.synthesize", lambda *_, **__: cells)
    result = point.bitstream("arty-a7", tmp_path, clock_mhz=50)
    assert result["size_source"] == "estimate" and "fmax_mhz" not in result
    assert "PLLE2_BASE" in (tmp_path / "axc_board.v").read_text()
    script = f"""
        proc unknown args {{ puts $args }}
        proc get_property args {{ return {slack} }}
        set argv program
        source axc_board.xdc
        source axc_board.tcl
    """
    called = subprocess.run("tclsh", input=script, cwd=tmp_path, capture_output=True, text=True).stdout
    assert called.splitlines()[-1].startswith(last_command)
    assert "PACKAGE_PIN E3" in called and "-part xc7a35ticsg324-1L" in called


@pytest.mark.parametrize(
    ("board", "options", "message"),
    [
        ("zedboard", {}, "must be one of arty-a7, icebreaker, ulx3s-85f"),
        ("icebreaker", {"baud": 3_000_000}, "the nearest --baud is 2000000"),
        ("icebreaker", {"clock_mhz": 48}, "runs at its oscillator's 12 MHz"),
        ("ulx3s-85f", {"clock_mhz": 98}, "the PLL can't make 98 MHz"),
        ("ulx3s-85f", {"macs": 4}, "--macs"),
        ("icebreaker", {"bare": True}, "--bare"),
        ("ulx3s-85f", {"program": True}, "needs openFPGALoader on PATH"),
    ],
)
def test_bad_options_are_refused(point, tmp_path, monkeypatch, board, options, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=message):
        point.bitstream(board, tmp_path, **options)


def test_a_board_is_one_short_file(board_file):
    path = board_file(999)
    board = load_board(path)
    assert (board.name, board.capacity["luts"], board.oscillator_mhz) == ("small", 999, 12)
    assert board.pins == catalog()[0].pins and board.pins["uart_rx"].location == "6"
    whole = path.read_text()
    for damaged, message in [
        (whole.replace("programmer", "loader"), "lacks 'programmer'"),
        (whole.replace("ICEBreaker", "Other"), "does not describe a board"),
        (whole + "[", "does not describe a board"),
    ]:
        path.write_text(damaged)
        with pytest.raises(InputError, match=message):
            load_board(path)
