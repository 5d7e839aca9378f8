"""The whole path but the cable: pyserial, a pseudo-terminal, UART pins, and the top-level Verilog."""

from dataclasses import replace

import numpy as np
import pytest
import serial
from axcgen.boards.description import load_board
from axcgen.boards.link import open_link
from axcgen.boards.protocol import BITS_PER_BYTE, DEFAULT_BAUD, USB_LATENCY_SECONDS
from axcgen.boards.session import Connection, measure, run_rows
from axcgen.boards.system import System
from axcgen.sim.board import simulated_board
from axcgen.sim.runner import find_simulator
from axcgen.sim.simulators import run_cocotb

from axcgen import kernel, signed
from axcgen.eda.process import scratch_folder
from axcgen.errors import InputError
from axcgen.kernels.approximations import Approximator
from axcgen.options import CircuitOptions
from axcgen.point import Point
from tests.conftest import skip_unless
from tests.networks.circuit.graphs import small_network
from tests.networks.tflite_graphs import random_codes


@pytest.fixture(scope="module", autouse=True)
def needs_a_simulator():
    skip_unless(find_simulator() == "icarus", "needs Icarus Verilog")


def on_icebreaker(point, baud=DEFAULT_BAUD, **options):
    return System(rtl=point.rtl(**options), board=load_board("icebreaker"), mhz=12, baud=baud)


@pytest.fixture(scope="module")
def port(point, needs_a_simulator):
    """A board that was programmed earlier, with options that the host is not told."""
    with simulated_board(on_icebreaker(point, pipeline=3), 0, simulator="icarus") as board:
        yield board.port


@pytest.fixture
def patient(monkeypatch):
    """The host takes `port` for a real board, which would be much quicker."""
    monkeypatch.setattr("axcgen.boards.session.open_link", lambda *where: open_link(*where, patience=30))


def test_a_board_gives_the_trees_own_labels(point, port, patient, iris, tree, tmp_path):
    X, y = iris
    result = point.board(X, port, y=y, output=tmp_path / "labels.txt")
    assert (tmp_path / "labels.txt").read_text().split() == list(map(str, tree.predict(X)))
    assert result["accuracy"] == pytest.approx(100 * tree.score(X, y))
    assert (result["rows"], result["mismatches"], result["retries"]) == (150, 0, 0)
    assert result["cycles"] == 150 * (3 + 1)
    assert result["bytes_per_row"] == len(set(tree.tree_.feature[tree.tree_.feature >= 0])) < 4
    assert result["fingerprint"] == point.rtl(pipeline=3).fingerprint


def test_a_stale_bitstream_is_caught(point, port, patient, iris):
    other = Point(replace(point.design, cut=point.design.cut + np.uint64(1)), point.figures, point.stimulus)
    with pytest.raises(
        InputError, match=f"wrong bitstream.*holds circuit {point.rtl(pipeline=3).fingerprint}"
    ):
        other.board(iris[0], port)
    with pytest.raises(InputError, match="wrong bitstream"):
        point.board(iris[0], port, pipeline=2)


def test_a_wrong_answer_is_a_mismatch(point, port, iris):
    other = replace(point.design, votes=point.design.votes[:, ::-1])
    codes = point.codes(iris[0], 20)
    with open_link(port, DEFAULT_BAUD, 30) as link:
        link.greet()
        figures = run_rows(link, point.rtl(pipeline=3), other, codes, None).figures
    assert figures["mismatches"] == (point.predict(iris[0][:20]) != 1).sum() > 0
    assert figures["problem"].startswith("row 1: the board answers 0x00, the emulator 0x02")


def test_bytes_lost_and_damaged_before_the_pins_cost_only_retries(point, port, patient, iris, monkeypatch):
    write, faults = serial.Serial.write, [b"", b"\0", b"\xee"]

    def damage(self, content):
        if len(content) > 50 and faults:
            content = content[:30] + faults.pop() + content[31:]
        return write(self, content)

    monkeypatch.setattr(serial.Serial, "write", damage)
    result = point.board(iris[0], port)
    assert (result["rows"], result["mismatches"]) == (150, 0)
    assert result["retries"] >= 3


def test_the_rows_before_a_pulled_cable_are_kept(point, port, patient, iris, tree, monkeypatch, tmp_path):
    read, seen = serial.Serial.read, bytearray()

    def pulled(self, size):
        if len(seen) > 400:
            raise serial.SerialException("device disconnected")
        seen.extend(content := read(self, min(size, 8)))
        return content

    monkeypatch.setattr(serial.Serial, "read", pulled)
    X = np.tile(iris[0], (4, 1))
    result = point.board(X, port, output=tmp_path / "labels.txt")
    kept = result["rows"]
    assert 0 < kept < len(X) and "cable pulled" in result["problem"]
    labels = (tmp_path / "labels.txt").read_text().splitlines()
    assert labels == [*map(str, tree.predict(X[:kept])), *[""] * (len(X) - kept)]


@pytest.mark.parametrize(
    "options",
    [
        {"board": "ulx3s-85f", "baud": 10_000_000, "pipeline": 0},
        {"board": "arty-a7", "baud": 10_000_000, "scores": True, "name": "iris"},
        {"netlist": True},
    ],
    ids=["ECP5 with its PLL", "Artix-7 with scores", "iCE40 netlist"],
)
def test_port_sim(point, iris, options):
    result = point.board(iris[0], "sim", rows=12, simulator="icarus", **options)
    assert (result["rows"], result["mismatches"], result["retries"]) == (12, 0, 0)


def test_a_networks_images_stream_in_and_survive_a_cut_in_mid_image(tmp_path, monkeypatch):
    network = small_network(3, tmp_path, ["add"])
    write, cuts = serial.Serial.write, [20]

    def cut_short(self, content):
        return write(self, content[: cuts.pop()] if len(content) > 50 and cuts else content)

    monkeypatch.setattr(serial.Serial, "write", cut_short)
    connection = Connection(port="sim", simulator="icarus")
    options = CircuitOptions(macs=12, scores=True)
    figures = measure(network, random_codes(network, 5), None, options, connection).figures
    assert (figures["rows"], figures["mismatches"]) == (5, 0) and figures["retries"] > 0
    assert figures["bytes_per_row"] == np.prod(network.input.shape)


def test_a_kernels_outputs_may_be_longer_than_its_inputs():
    @kernel(x=signed(8))
    def powers(x):
        return x * x, x * x * x

    codes = np.arange(-128, 128, 2)[:, None]
    point = Point(Approximator(powers.trace).exact, {"id": "exact"}, codes)
    result = point.board(codes, "sim", simulator="icarus")
    assert (result["rows"], result["mismatches"], result["retries"]) == (
        128,
        0,
        0,
    ) and "accuracy" not in result


def test_rows_fill_most_of_the_line_despite_the_adapters_latency(point, iris):
    baud = 2_000_000
    system = on_icebreaker(point, baud)
    codes = np.resize(
        point.codes(iris[0]), (system.layout.window(baud) * 3 // 2 // system.layout.row_bytes, 4)
    )
    with (
        simulated_board(system, 0, simulator="icarus", adapter_latency=USB_LATENCY_SECONDS) as board,
        open_link(board.port, baud, 60) as link,
    ):
        link.greet()
        figures = run_rows(link, system.rtl, point.design, codes, None).figures
    assert (figures["rows"], figures["mismatches"], figures["retries"]) == (len(codes), 0, 0)
    row_seconds = len(codes) * system.layout.row_bytes * BITS_PER_BYTE / baud
    assert 0.8 < row_seconds / board.traffic["seconds"] < 1


def test_the_pins_speak_to_cocotbs_uart_model_even_when_its_rate_is_off(point):
    system = on_icebreaker(point)
    bench = """`timescale 1ns / 1ps
    module bench; reg osc = 0, rx = 1; wire tx; always #41.667 osc = ~osc;
    axc_board fpga (.osc(osc), .uart_rx(rx), .uart_tx(tx)); endmodule
    """
    with scratch_folder() as folder:
        run_cocotb(
            "icarus", {"bench.v": bench, "design.v": system.text}, "bench", "tests.boards.uart_bench", folder
        )
        assert (folder / "heard.txt").read_text().split() == [system.rtl.fingerprint] * 3
