"""Checks a design in Amaranth's own simulator, for machines that have no Verilog simulator."""

import itertools
import random
from typing import Any

import numpy as np
from amaranth.hdl import ClockDomain, Module
from amaranth.sim import Simulator, SimulatorContext
from axcgen.sim.testbench import expected_answers

from axcgen.design import Design
from axcgen.errors import InputError
from axcgen.options import CircuitOptions


def simulate(
    design: Design, options: CircuitOptions, codes: np.ndarray, *, stalls: bool = True
) -> dict[str, Any]:
    circuit = design.circuit(options)
    if circuit.blocks:
        raise InputError("Amaranth's simulator can't run this circuit's blocks; use Icarus or Verilator")
    core: Any = circuit.core
    beats = _words(design.beats(codes))
    expected = _words(expected_answers(circuit.manifest, design.scores(codes)))
    patience = 4 * circuit.manifest["latency"] + 1000
    chance = random.Random(0)
    answers: list[int] = []
    cycles = 0

    def rests() -> bool:
        return stalls and chance.random() < 0.25

    async def drive_bare(context: SimulatorContext) -> None:
        for beat in beats:
            context.set(core.x, beat)
            answers.append(context.get(core.y))

    async def drive_streams(context: SimulatorContext) -> None:
        nonlocal cycles
        sent = idle = 0
        offering = False
        while len(answers) < len(expected) and idle < patience:
            if not offering and sent < len(beats) and not rests():
                context.set(core.i.payload.data, beats[sent])
                offering = True
            context.set(core.i.valid, offering)
            context.set(core.o.ready, not rests())
            watched = (core.i.valid & core.i.ready, core.o.valid & core.o.ready, core.o.payload.data)
            *_, taken, answered, answer = await context.tick().sample(*watched)
            if taken:
                sent, offering = sent + 1, False
            if answered:
                answers.append(answer)
            idle = 0 if taken or answered else idle + 1
            cycles += 1

    top = Module()
    top.domains.sync = ClockDomain()
    top.submodules.core = core
    simulator = Simulator(top)
    simulator.add_clock(1e-8)
    simulator.add_testbench(drive_bare if options.bare else drive_streams)
    simulator.run()

    wrong = [at for at, (got, due) in enumerate(itertools.zip_longest(answers, expected)) if got != due]
    result = {"simulator": "amaranth", "rows": len(codes), "mismatches": len(wrong), "cycles": cycles}
    if wrong:
        result["problem"] = f"sample {wrong[0] + 1}: the circuit's answer is missing or not the emulator's"
    return result


def _words(rows: np.ndarray) -> list[int]:
    return [int.from_bytes(row.tobytes(), "little") for row in rows]
