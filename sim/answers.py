"""The cocotb test. Clock, source and sink are in Verilog, so Python wakes only for an answer."""

import json
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import ReadOnly, RisingEdge


@cocotb.test()
async def answers_match_the_emulator(bench: Any) -> None:
    expected = Path("expected.hex").read_text().split()
    wrong: list[tuple[int, str]] = []
    times: list[int] = []

    async def compare() -> None:
        while True:
            await bench.answers.value_change
            await ReadOnly()
            if int(bench.answers.value) > len(times):
                answer = str(bench.answer.value)
                if answer != f"{int(expected[len(times)], 16):0{len(answer)}b}":
                    wrong.append((len(times), answer))
                times.append(int(bench.cycles.value))

    cocotb.start_soon(compare())
    await RisingEdge(bench.done)
    outcome = {"wrong": wrong, "times": times, "fault": int(bench.fault.value)}
    Path("outcome.json").write_text(json.dumps(outcome))
