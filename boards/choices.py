"""Picking the `--pipeline` or `--macs` that the user left open."""

import math
import warnings
from dataclasses import replace
from typing import Any

from amaranth.hdl import UnusedElaboratable
from axcgen.boards.protocol import BITS_PER_BYTE, Layout

from axcgen.design import Design
from axcgen.errors import InputError
from axcgen.options import CircuitOptions

# About the clock that a fully pipelined forest reaches on each target.
_FULL_SPEED_MHZ = {"ice40": 35, "ecp5": 100, "xc7": 100}
_MOST_MACS = 1024
_TOLERATED_SLOWDOWN = 1.2


class Choices:
    """The options to try first, and those to try after a design proves too large or too slow.

    The serial link limits the rate of rows, so the aim is the smallest circuit that keeps up with it.
    """

    def __init__(self, design: Design, given: CircuitOptions, target: str, mhz: float, baud: int) -> None:
        self._design, self._given = design, given
        self._target, self._mhz, self._baud = target, mhz, baud
        self._picks_macs = design.kind == "network" and given.macs is None
        self._deepest = None
        if design.kind != "network" and given.pipeline is None:
            self._deepest = self.manifest(given).get("max_pipeline")

    def first(self) -> CircuitOptions:
        if self._picks_macs:
            return self._fewest_macs_that_keep_up()
        if self._deepest:
            share = min(self._mhz / _FULL_SPEED_MHZ[self._target], 1)
            return replace(self._given, pipeline=math.ceil(share * self._deepest))
        return self._given

    def smaller(self, options: CircuitOptions, excess: float) -> CircuitOptions | None:
        """`excess` is how many times too large the design was."""
        if self._picks_macs and options.macs:
            fewer = range(max(int(options.macs / max(2, excess)), 1), options.macs)
            return next((option for macs in fewer if (option := self._with_macs(macs))), None)
        # Registers are too small a part of a forest to make up for much.
        if self._deepest and options.pipeline and options.pipeline > 1 and excess < 1.5:
            return replace(options, pipeline=options.pipeline // 2)
        return None

    def faster(self, options: CircuitOptions, fmax_mhz: float) -> CircuitOptions | None:
        if not self._deepest or options.pipeline is None or options.pipeline >= self._deepest:
            return None
        return replace(
            options, pipeline=min(math.ceil(1.1 * options.pipeline * self._mhz / fmax_mhz), self._deepest)
        )

    def _fewest_macs_that_keep_up(self) -> CircuitOptions:
        best, macs = self._given, 1
        while macs <= _MOST_MACS:
            if options := self._with_macs(macs):
                best, manifest = options, self.manifest(options)
                row_cycles = Layout.of(manifest).row_bytes * BITS_PER_BYTE * self._mhz * 1e6 / self._baud
                # The bridge waits for an answer before it ends the next image, so the latency counts.
                if manifest["latency"] <= _TOLERATED_SLOWDOWN * row_cycles:
                    break
            macs *= 2
        return best

    def _with_macs(self, macs: int) -> CircuitOptions | None:
        options = replace(self._given, macs=macs)
        try:
            self.manifest(options)
        except InputError:  # fewer than its layers need
            return None
        return options

    def manifest(self, options: CircuitOptions) -> dict[str, Any]:
        # The circuit is dropped unbuilt, which Amaranth remarks on whenever it is collected.
        warnings.filterwarnings("ignore", category=UnusedElaboratable, module=".*axcgen")
        return self._design.circuit(options).manifest
