"""A cocotb test whose source and sink are cocotbext-axi's, not ours. It writes down what it receives."""

import itertools
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource


@cocotb.test(timeout_time=100_000, timeout_unit="step")
async def packets_of_ten_rows(dut):
    Clock(dut.clk, 2).start()
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk, dut.rst)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk, dut.rst)
    source.set_pause_generator(itertools.cycle([0, 0, 1]))
    sink.set_pause_generator(itertools.cycle([1, 1, 0, 0, 0]))
    dut.rst.value = 1
    await ClockCycles(dut.clk, 2)
    dut.rst.value = 0

    rows = [bytes.fromhex(line)[::-1] for line in Path("input.hex").read_text().split()]
    width, lines = len(dut.m_axis_tdata) // 8, []
    for first in range(0, len(rows), 10):
        await source.send(b"".join(rows[first : first + 10]))
        packet = bytes((await sink.recv()).tdata)
        assert len(packet) == 10 * width
        lines += [packet[at : at + width][::-1].hex() + "\n" for at in range(0, len(packet), width)]
    Path("received.hex").write_text("".join(lines))
