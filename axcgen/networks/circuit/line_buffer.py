"""A ring of input rows, and the scan that slides a window over it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Cat, Const, Mux, Signal, Value, unsigned
from amaranth.lib import memory, stream

from axcgen.networks.circuit.folding import Folding
from axcgen.networks.circuit.pipeline import Loops, Pipeline, shape_of
from axcgen.networks.circuit.timing import Timetable

SCAN_LATENCY = 2


@dataclass(frozen=True, kw_only=True)
class Step:
    """One cycle of the scan. Only `codes` comes `SCAN_LATENCY` cycles later."""

    valid: Value
    loops: Loops  # row, column, run, tile, tap_row, tap_column, word
    codes: list[list[Value]]  # for each port, a word's codes without their dropped bits


@dataclass(frozen=True, kw_only=True)
class LineBuffer:
    """Starts an output row when all its input rows are in, and frees rows when it ends.

    `padding` is read outside the image and in the spare places of a run's last word.
    """

    folding: Folding
    padding: int
    drop: int = 0  # low bits of each code that the layer never reads

    @property
    def row_words(self) -> int:
        return self.folding.source[1] * self.folding.runs * self.folding.run_words

    @property
    def row_cycles(self) -> int:
        return self.folding.cycles // self.folding.shape[0]

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        """For each output row, the sample's rows that must have arrived, and that are freed after it."""
        window, height = self.folding.window, self.folding.source[0]
        tops = np.arange(self.folding.shape[0]) * window.stride[0] - window.before[0]
        freed = np.append(tops[1:], height).clip(0, height)
        bottoms = tops + (window.size[0] - 1) * window.dilation[0] + 1
        return np.maximum(bottoms.clip(1, height), freed), freed

    def row_starts(self, arrivals: np.ndarray, timetable: Timetable) -> np.ndarray:
        complete = arrivals.reshape(self.folding.source[0], -1)[:, -1]
        return timetable.starts(complete[self._rows[0] - 1] + 1, self.row_cycles)

    def words_needed(self, arrivals: np.ndarray, timetable: Timetable) -> int:
        """A power of two, so that addresses wrap for nothing."""
        height = self.folding.source[0]
        ends = self.row_starts(arrivals, timetable) + self.row_cycles - 1
        freed = ends[np.searchsorted(self._rows[1], np.arange(height), "right")]
        rows = timetable.most_held(arrivals.reshape(height, -1)[:, 0], freed)
        return max(2, 1 << (rows * self.row_words - 1).bit_length())

    def bits(self, words: int) -> int:
        return words * self.folding.word_codes * (8 - self.drop) * self.folding.ports

    def build(self, pipe: Pipeline, i: stream.Interface, words: int) -> Step:
        m, folding = pipe.m, self.folding
        bits = 8 - self.drop
        # No word is read while it is written, which spares block RAM a bypass.
        m.submodules.rows = ring = memory.Memory(
            shape=unsigned(folding.word_codes * bits), depth=words, init=[], attrs={"no_rw_check": 1}
        )
        padding = Const(self.padding >> self.drop, bits)
        row_written = self._fill(Pipeline(m, i.valid & i.ready), i.payload[self.drop :], padding, ring)

        held = Signal(range(words // self.row_words + 1))
        valid = Signal()
        loops = Loops(
            pipe,
            valid,
            row=folding.shape[0],
            column=folding.shape[1],
            run=folding.runs,
            tile=folding.run_tiles,
            tap_row=folding.window.size[0] // folding.ports,
            tap_column=folding.window.size[1],
            word=folding.tap_steps,
        )
        needed, freed = self._rows
        freed_before = np.append(0, freed[:-1])
        freeing = pipe.choose("rows_freed", freed - freed_before, loops.index["row"])
        m.d.comb += [
            valid.eq(held >= pipe.choose("rows_needed", needed - freed_before, loops.index["row"])),
            i.ready.eq(held != words // self.row_words),
        ]
        m.d.sync += held.eq(held + row_written - Mux(pipe.advance & valid & loops.ends["column"], freeing, 0))
        return Step(valid=valid, loops=loops, codes=self._read(pipe, loops, padding, ring))

    def _fill(self, pipe: Pipeline, code: Value, padding: Const, ring: memory.Memory) -> Value:
        """Packs codes into words. Returns whether a row is completed in this cycle."""
        folding = self.folding
        width, run_codes = folding.word_codes, folding.source[2] // folding.runs
        loops = Loops(pipe, Const(1), run_in=folding.source[1] * folding.runs, code_in=run_codes)
        earlier = [code]
        for _ in range(width - 1):
            earlier.insert(0, pipe.register("collected", earlier[0]))
        word, complete = Cat(earlier), loops.ends["code_in"]
        if spare := -run_codes % width:
            word = Mux(complete, Cat(earlier[spare:], padding.replicate(spare)), word)
        place = Signal(range(width))
        complete = pipe.wire("word_complete", complete | (place == width - 1))
        pipe.update(place, Mux(complete, 0, place + 1))
        port = ring.write_port()
        pipe.update(port.addr, port.addr + 1, complete)
        pipe.m.d.comb += [port.data.eq(word), port.en.eq(pipe.advance & complete)]
        return pipe.advance & loops.ends["run_in"]

    def _read(self, pipe: Pipeline, loops: Loops, padding: Const, ring: memory.Memory) -> list[list[Value]]:
        folding, window = self.folding, self.folding.window
        pixel_words = folding.runs * folding.run_words
        address = loops.linear(
            "address",
            unsigned((ring.depth - 1).bit_length()),
            start=-window.before[0] * self.row_words - window.before[1] * pixel_words,
            drift=folding.source[0] * self.row_words,
            row=window.stride[0] * self.row_words,
            column=window.stride[1] * pixel_words,
            run=folding.run_words,
            tile=int(folding.channelwise),
            tap_row=window.dilation[0] * self.row_words,
            tap_column=window.dilation[1] * pixel_words,
            word=1,
        )
        port_rows = np.arange(0, window.size[0], window.size[0] // folding.ports) * window.dilation[0]
        rows_inside = self._inside(loops, 0, "row", port_rows.tolist())
        (column_inside,) = self._inside(loops, 1, "column", [0])
        codes = []
        for below, row_inside in zip(port_rows.tolist(), rows_inside, strict=True):
            port = ring.read_port()
            pipe.m.d.comb += [port.addr.eq(address + below * self.row_words), port.en.eq(pipe.advance)]
            word = port.data
            if any(window.before + window.after):
                inside = pipe.register("inside", row_inside & column_inside)
                word = Mux(inside, word, padding.replicate(folding.word_codes))
            word = pipe.register("codes", word)
            codes.append([word.word_select(at, len(padding)).as_signed() for at in range(folding.word_codes)])
        return codes

    def _inside(self, loops: Loops, axis: int, loop: str, offsets: list[int]) -> list[Value]:
        """Along one axis, whether the place at each offset from the scan's is in the image."""
        window, length = self.folding.window, self.folding.source[axis]
        if not window.before[axis] and not window.after[axis]:
            return [Const(1) for _ in offsets]
        place = loops.linear(
            f"{loop}_read",
            shape_of(-1, -window.before[axis], length + window.after[axis]),
            -window.before[axis],
            0,
            **{loop: window.stride[axis], f"tap_{loop}": window.dilation[axis]},
        )
        return [(place >= -offset) & (place < length - offset) for offset in offsets]
