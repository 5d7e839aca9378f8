"""The layers that slide a window: scan, accumulate a tile, then finish its sums one by one."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import TypeVar

import numpy as np
from amaranth.hdl import Const, Mux, Shape, Signal, Value, signed
from amaranth.lib import stream

from axcgen.networks.circuit.dead_bits import coarsened
from axcgen.networks.circuit.folding import Folding
from axcgen.networks.circuit.line_buffer import SCAN_LATENCY, LineBuffer, Step
from axcgen.networks.circuit.pipeline import CODE, Loops, Pipeline, shape_of
from axcgen.networks.circuit.requantisers import StepSearch
from axcgen.networks.circuit.stage import Stage
from axcgen.networks.circuit.timing import Timetable
from axcgen.networks.layers import AveragePool, Layer, MaxPool, Mean
from axcgen.networks.requantisation import Staircases

L = TypeVar("L", bound=Layer, covariant=True)


class WindowStage(Stage[L]):
    """A subclass says what each lane accumulates, and how a sum becomes a code."""

    def __init__(self, layer: L, folding: Folding, unread: int, padding: int, drop: int = 0):
        """`drop` low bits of each input code are ignored."""
        self.layer, self.folding, self.cycles, self.unread = layer, folding, folding.cycles, unread
        self.rows = LineBuffer(folding=folding, padding=padding, drop=drop)

    @property
    def accumulator(self) -> Shape:
        taps = prod(self.folding.window.size)
        return shape_of(-128 * taps, 127 * taps)

    @property
    def terms_latency(self) -> int:
        return 0

    @property
    def finish_latency(self) -> int:
        raise NotImplementedError

    @property
    def finish_interval(self) -> int:
        return 1

    def terms(self, pipe: Pipeline, step: Step) -> list[Value]:
        """What each lane takes in from one step, `terms_latency` cycles after the step's codes."""
        return step.codes[0]

    def combine(self, so_far: Value, term: Value, first: Value) -> Value:
        return Mux(first, Const(0, self.accumulator), so_far) + term

    def finish(self, pipe: Pipeline, valid: Value, total: Value) -> Value:
        """The code, `finish_latency` cycles later. Sums come at least `finish_interval` cycles apart."""
        raise NotImplementedError

    def departures(self, arrivals: Sequence[np.ndarray], timetable: Timetable) -> np.ndarray:
        folding = self.folding
        tile, lane = np.divmod(np.arange(folding.shape[2] // folding.runs), folding.lanes)
        tiles = np.arange(folding.shape[1] * folding.runs)[:, None] * folding.run_tiles + tile
        last_steps = (tiles + 1) * folding.steps - 1
        latency = SCAN_LATENCY + self.terms_latency + 2 + self.finish_latency
        in_row = last_steps + latency + lane * self.finish_interval
        return (self.rows.row_starts(arrivals[0], timetable)[:, None] + in_row.ravel()).ravel()

    def buffer_sizes(self, arrivals: Sequence[np.ndarray], timetable: Timetable) -> list[int]:
        return [self.rows.words_needed(arrivals[0], timetable)]

    def buffer_bits(self, sizes: Sequence[int]) -> int:
        return self.rows.bits(sizes[0])

    def build(
        self, pipe: Pipeline, inputs: Sequence[stream.Interface], sizes: Sequence[int]
    ) -> tuple[Value, Value]:
        step = self.rows.build(pipe, inputs[0], sizes[0])
        latency = SCAN_LATENCY + self.terms_latency
        valid = pipe.delay("term_valid", step.valid, latency)
        last = pipe.delay("term_last", step.valid & step.loops.ends["tap_row"], latency)
        first = pipe.update(Signal(init=1, name="term_first"), last, valid)
        totals = []
        for term in self.terms(pipe, step):
            total = Signal(self.accumulator, name="accumulator", reset_less=True)
            totals.append(pipe.update(total, self.combine(total, term, first), valid))
        valid, total = self._one_by_one(pipe, pipe.delay("tile_done", last, 1), totals)
        return pipe.delay("code_valid", valid, self.finish_latency), self.finish(pipe, valid, total)

    def _one_by_one(self, pipe: Pipeline, done: Value, totals: list[Signal]) -> tuple[Value, Value]:
        """Sends out a tile's sums from the cycle after `done`. A run's last tile may have idle lanes."""
        folding = self.folding
        count: Value = Const(folding.lanes)
        if idle := -(folding.shape[2] // folding.runs) % folding.lanes:
            tiles = Loops(pipe, done, tile_out=folding.run_tiles)
            count = Mux(tiles.ends["tile_out"], folding.lanes - idle, count)
        left, wait = Signal(range(folding.lanes + 1)), Signal(range(self.finish_interval))
        valid = pipe.wire("total_valid", (left != 0) & (wait == 0))
        pipe.update(left, Mux(done, count, left - valid))
        pipe.update(wait, Mux(done | (left == 0), 0, Mux(valid, self.finish_interval - 1, wait - 1)))
        behind: Value = pipe.register("waiting", totals[-1], when=done)
        for total in reversed(totals[:-1]):
            behind = pipe.register("waiting", Mux(done, total, behind), when=done | valid)
        return valid, behind


class MaxPoolStage(WindowStage[MaxPool]):
    def __init__(self, layer: MaxPool, folding: Folding, unread: int):
        super().__init__(layer, folding, unread, padding=-128, drop=unread)

    @property
    def accumulator(self) -> Shape:
        return signed(CODE.width - self.unread)

    @property
    def finish_latency(self) -> int:
        return 0

    def combine(self, so_far: Value, term: Value, first: Value) -> Value:
        return Mux(first | (term > so_far), term, so_far)

    def finish(self, pipe: Pipeline, valid: Value, total: Value) -> Value:
        low, high = self.layer.low >> self.unread, self.layer.high >> self.unread
        return Mux(total < low, low, Mux(total > high, high, total)).shift_left(self.unread)


class AverageStage(WindowStage[AveragePool | Mean]):
    def __init__(self, layer: AveragePool | Mean, folding: Folding, unread: int):
        super().__init__(
            layer, folding, unread, padding=layer.input_zero_point if isinstance(layer, Mean) else 0
        )

    @cached_property
    def _divisors(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct numbers of codes in a sum, and which of them each output pixel has."""
        if isinstance(self.layer, Mean):
            return np.array([prod(self.layer.window.size)]), np.zeros(1, int)
        return np.unique(self.layer.counts(*self.folding.source[:2]).ravel(), return_inverse=True)

    @cached_property
    def _search(self) -> StepSearch:
        layer, counts = self.layer, self._divisors[0]

        def codes_of(sums: np.ndarray) -> np.ndarray:
            if isinstance(layer, Mean):
                return layer.requantisation.apply(sums - counts * layer.input_zero_point)
            return layer.divide(sums, counts)

        stairs = Staircases(codes_of=codes_of, lowest=-128 * counts, highest=127 * counts)
        return StepSearch.of(coarsened(stairs, self.unread))

    @property
    def finish_latency(self) -> int:
        return self._search.latency + 1

    @property
    def constant_bits(self) -> int:
        return self._search.table_bits

    def finish(self, pipe: Pipeline, valid: Value, total: Value) -> Value:
        counts, of_pixel = self._divisors
        divisor: Value = Const(0)
        if len(counts) > 1:
            loops = Loops(pipe, valid, pixel_out=len(of_pixel), channel_out=self.layer.shape[2])
            divisor = pipe.read_column("divisors", of_pixel, loops.index["pixel_out"])
        return self._search.build(pipe, valid, pipe.register("total", total), divisor).shift_left(self.unread)
