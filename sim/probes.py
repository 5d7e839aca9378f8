"""Compares the streams between a network's layers, as the testbench recorded them, with the emulator.

A manifest's probe has a "name", the paths below the top module of its "valid", "ready" and "data"
signals, the data's "bits", the "shape" of one sample's int8 tensor, and the "unread_bits": the low bits
of each code that the circuit leaves 0. The design's `probe_beats(codes, options)` gives each probe's
beats x bytes.
"""

from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from axcgen.sim.testbench import hex_lines

from axcgen.eda.rtl import Rtl


def compare_probes(folder: Path, rtl: Rtl, design: Any, codes: np.ndarray) -> tuple[set[int], str | None]:
    """The samples on which some layer differs, and the place of the first layer's first difference."""
    probes = rtl.manifest["probes"]
    streams = design.probe_beats(codes, rtl.options)
    wrong: set[int] = set()
    differences, shortfalls = [], []
    for at, (probe, stream) in enumerate(zip(probes, streams, strict=True)):
        expected = stream.astype(np.uint8) >> probe["unread_bits"] << probe["unread_bits"]
        beats, width = len(expected) // len(codes), expected.shape[1]
        got = np.array((folder / f"probe_{at}.hex").read_bytes().split(), f"S{2 * width}")
        common = min(len(got), len(expected))
        differing = np.flatnonzero(got[:common] != np.array(hex_lines(expected).split(), "S")[:common])
        wrong.update((differing // beats).tolist())
        if len(differing):
            first = int(differing[0])
            place = _difference(probe, first % beats, got[first].decode(), expected[first])
            differences.append(f"layer {probe['name']} differs first in sample {first // beats + 1}, {place}")
        elif len(got) != len(expected):
            wrong.add(min(common // beats, len(codes) - 1))
            shortfalls.append(f"layer {probe['name']} gave {len(got)} beats instead of {len(expected)}")
    return wrong, next(iter(differences + shortfalls), None)


def _difference(probe: Mapping[str, Any], beat: int, digits: str, expected: np.ndarray) -> str:
    got = [digits[at : at + 2] for at in range(0, len(digits), 2)][::-1]
    lane = next(lane for lane, code in enumerate(expected) if got[lane] != f"{code:02x}")
    index = (beat * len(expected) + lane) % prod(probe["shape"])
    position = [int(axis) for axis in np.unravel_index(index, probe["shape"])]
    defined = not set(got[lane].lower()) & set("xz")
    value = int.from_bytes(bytes.fromhex(got[lane]), signed=True) if defined else "an undefined value"
    return f"at {position}: the circuit has {value}, the emulator {expected.view(np.int8)[lane]}"
