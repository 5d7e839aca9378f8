"""The Verilog testbench and its vectors: the same text serves cocotb and any vendor's simulator."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from axcgen.hdl_templates import render

from axcgen.design import Design
from axcgen.eda.rtl import Rtl
from axcgen.errors import InputError
from axcgen.files import write_atomically

# What the testbench's `fault` register means, from 1 up.
FAULTS = (
    "s_axis_tready or m_axis_tvalid is undefined",
    "the answer changed or was withdrawn before it was taken",
    "the circuit gave an answer that no sample asked for",
    "m_axis_tlast does not repeat the tlast of the sample's last beat",
    "the circuit stopped: it neither takes a beat nor answers",
)


def expected_answers(manifest: Mapping[str, Any], scores: np.ndarray) -> np.ndarray:
    """`m_axis_tdata` for each row of the emulator's `scores`: samples x bytes, low byte first."""
    if manifest.get("outputs"):
        places = [(output["lsb"], output["bits"]) for output in manifest["outputs"]]
        columns = list(scores.T)
    else:
        places, columns = [(0, max(1, (scores.shape[1] - 1).bit_length()))], [scores.argmax(1)]
        if manifest.get("scores"):
            lsb, width = manifest["scores"]["lsb"], manifest["scores"]["bits"]
            places += [(lsb + at * width, width) for at in range(scores.shape[1])]
            columns += list(scores.T)
    if len(places) != len(columns) or max(map(sum, places)) > manifest["output_bits"]:
        raise InputError("the circuit's answer has other fields than this design's; is it from another run?")
    bits = np.zeros((len(scores), manifest["output_bits"]), np.uint8)
    for (lsb, width), column in zip(places, columns, strict=True):
        for bit in range(width):
            bits[:, lsb + bit] = column >> bit & 1
    return np.packbits(bits, 1, "little")


def hex_lines(words: np.ndarray) -> str:
    """A line for each row of bytes, as `$readmemh` reads it."""
    return words[:, ::-1].tobytes().hex("\n", words.shape[1]) + "\n"


def write_vectors(folder: Path, rtl: Rtl, design: Design, codes: np.ndarray) -> None:
    beats = design.beats(codes)
    shape = (len(codes) * rtl.manifest["beats_per_sample"], -(-rtl.manifest["input_bits"] // 8))
    if beats.shape != shape:
        raise InputError("the circuit takes another input word than this design; is it from another run?")
    write_atomically(folder / "input.hex", hex_lines(beats))
    write_atomically(folder / "expected.hex", hex_lines(expected_answers(rtl.manifest, design.scores(codes))))


def testbench_text(rtl: Rtl, samples: int, *, cocotb: bool, probes: Sequence[Mapping[str, Any]] = ()) -> str:
    sizes = {key: rtl.manifest[key] for key in ("input_bits", "output_bits", "beats_per_sample", "latency")}
    return render(
        "testbench.v.j2",
        top=rtl.name,
        bare=rtl.options.bare,
        cycles_per_sample=rtl.cycles_per_sample,
        samples=samples,
        cocotb=cocotb,
        probes=probes,
        faults=FAULTS,
        **sizes,
    )


def write_plain_testbench(folder: Path, rtl: Rtl, design: Design, codes: np.ndarray) -> None:
    write_vectors(folder, rtl, design, codes)
    write_atomically(folder / f"{rtl.name}_tb.v", testbench_text(rtl, len(codes), cocotb=False))
