"""The inner loops: a tile of output pixels and channels, summed in registers over a list of steps.

A step is a byte offset from each pixel's start in the staged input, with one vector of weights for
each vector of sums. The methods differ only in what a step does with them.
"""

from collections.abc import Callable
from dataclasses import dataclass

from axcgen.networks.emulator.emit import I8, I16, I32, I64, Code, Value, Variable, emitted
from axcgen.networks.emulator.target import LANES, TARGET

# DOT: four neighbouring input bytes times four int8 weights a lane.
# ROWS: one input byte picks a row that holds its products with every lane's weight.
# The other three give each lane its own input byte, as depthwise layers and pools need.
DOT, ROWS, LANE_PRODUCT, LANE_LOOKUP, LANE_MAXIMUM = range(5)
PIXELS = TARGET.pixels
VECTOR_BYTES = 4 * LANES
ROWS_BYTES = 256 * 2 * LANES  # of one step's rows, for each vector of sums


@dataclass(frozen=True)
class _Step:
    code: Code
    width: int
    weights: Value  # this step's, for the first vector
    stride: Value  # from one vector's weights to the next one's

    def dot(self, sums: list[Value], source: Value) -> list[Value]:
        inputs = source.load(I32).spread(LANES)
        weights = [(self.weights + self.stride * at).load(I32, LANES) for at in range(self.width)]
        return [self._dot(total, inputs, vector) for total, vector in zip(sums, weights, strict=True)]

    def _dot(self, sums: Value, inputs: Value, weights: Value) -> Value:
        if TARGET.name == "vnni":
            return self.code.call("llvm.x86.avx512.vpdpbusd.512", I32, LANES, sums, inputs, weights)
        inputs, weights = inputs.view(I8, VECTOR_BYTES), weights.view(I8, VECTOR_BYTES)
        if TARGET.name == "avx2":
            return sums + self.code.call("llvm.x86.avx2.pmadd.ub.sw", I16, 2 * LANES, inputs, weights)
        products = inputs.to(I32, signed=False) * weights.to(I32)
        return sums + (products[::2] + products[1::2])

    def rows(self, sums: list[Value], source: Value) -> list[Value]:
        row = self.weights + source.load(I8).to(I64, signed=False) * (2 * LANES * self.width)
        return [total + (row + 2 * LANES * at).load(I16, LANES).to(I32) for at, total in enumerate(sums)]

    def lane_product(self, sums: list[Value], source: Value) -> list[Value]:
        return [sums[0] + _lane_bytes(source) * self.weights.load(I16, LANES).to(I32)]

    def lane_maximum(self, sums: list[Value], source: Value) -> list[Value]:
        return [sums[0].at_least(_lane_bytes(source))]


def _lane_bytes(source: Value) -> Value:
    return source.load(I8, LANES).to(I32, signed=False)


def _zero(code: Code, method: int) -> Value | None:
    """What a tile's sums start from, if they can't start from the earlier sums themselves."""
    if method == DOT and TARGET.name != "vnni":
        return code.constant(0, I16 if TARGET.name == "avx2" else I32, 2 * LANES)
    return code.constant(0, I32, LANES) if method == LANE_MAXIMUM else None


def _widened(code: Code, sums: Value, scale: Value) -> Value:
    if sums.element == I16:
        return code.call("llvm.x86.avx2.pmadd.wd", I32, LANES, sums, sums.like(scale))
    return sums if sums.lanes == LANES else sums[::2] + sums[1::2]


_VARIANTS: list[tuple[int, int, Callable[[_Step, list[Value], Value], list[Value]]]] = [
    (DOT, 1, _Step.dot),
    (DOT, 2, _Step.dot),
    (ROWS, 1, _Step.rows),
    (ROWS, 2, _Step.rows),
    (LANE_PRODUCT, 1, _Step.lane_product),
    (LANE_MAXIMUM, 1, _Step.lane_maximum),
]


@emitted
def sweep(
    code: Code,
    method: Value,
    vectors: Value,
    staged: Value,
    starts: Value,
    pixels: Value,
    offsets: Value,
    steps: Value,
    weights: Value,
    weight_stride: Value,
    scale: Value,
    table: Value,
    earlier: Value,
    earlier_stride: Value,
    sums: Value,
    sums_stride: Value,
) -> None:
    """For each pixel in rising order, writes its `earlier` sums plus those of the steps to `sums`."""
    for variant, width, advance in _VARIANTS:
        step_bytes = {DOT: VECTOR_BYTES, ROWS: ROWS_BYTES * width}.get(variant, 2 * LANES)
        zero = _zero(code, variant)
        with code.case(method * 4 + vectors, variant * 4 + width), code.loop(0, pixels, PIXELS) as first:
            places = [(first + row, at * VECTOR_BYTES) for row in range(PIXELS) for at in range(width)]
            origins = [earlier + earlier_stride * pixel + at for pixel, at in places]
            tile = [Variable(zero or origin.load(I32, LANES)) for origin in origins]
            sources = [(starts + (first + row) * 4).load(I32).to(I64) for row in range(PIXELS)]
            with code.loop(0, steps) as index:
                step = _Step(code, width, weights + index * step_bytes, weight_stride)
                tap = staged + (offsets + index * 4).load(I32).to(I64)
                for row, source in enumerate(sources):
                    held = tile[row * width : (row + 1) * width]
                    for variable, total in zip(
                        held, advance(step, [v.get() for v in held], tap + source), strict=True
                    ):
                        variable.set(total)
            for (pixel, at), origin, variable in zip(places, origins, tile, strict=True):
                total = variable.get()
                if zero is not None:
                    total = origin.load(I32, LANES) + _widened(code, total, scale)
                (sums + sums_stride * pixel + at).store(total)
    # No vector instruction beats plain loads here. A lane at a time keeps its columns in the cache.
    with code.case(method, LANE_LOOKUP), code.loop(0, LANES) as lane:
        backwards = lane.like(LANES - 1) - lane
        with code.loop(0, pixels, PIXELS) as first:
            rows = [first + row for row in range(PIXELS)]
            tile = [Variable((earlier + earlier_stride * row + backwards * 4).load(I32)) for row in rows]
            sources = [(starts + row * 4).load(I32).to(I64) for row in rows]
            with code.loop(0, steps) as index:
                column = table + (weights + (index * LANES + backwards) * 2).load(I16).to(I64) * 512
                tap = staged + backwards + (offsets + index * 4).load(I32).to(I64)
                for variable, source in zip(tile, sources, strict=True):
                    entry = column + (tap + source).load(I8).to(I64, signed=False) * 2
                    variable.set(variable.get() + entry.load(I16).to(I32))
            for place, variable in zip(rows, tile, strict=True):
                (sums + sums_stride * place + backwards * 4).store(variable.get())


@emitted
def build_rows(code: Code, vectors: Value, table: Value, columns: Value, stride: Value, rows: Value) -> None:
    """Transposes the table's `columns`, 256 int16 products each, into one step's 256 rows."""
    entries = 2 * LANES
    halves = [[at // 2 + half + at % 2 * entries for at in range(entries)] for half in (0, LANES)]
    for width in (1, 2):
        count = width * LANES
        with code.case(vectors, width), code.loop(0, 256, entries) as first:
            indices = [(columns + stride * (at // LANES) + at % LANES * 2).load(I16) for at in range(count)]
            block = [(table + index.to(I64) * 512 + first * 2).load(I16, entries) for index in indices]
            for _ in range(count.bit_length() - 1):
                pairs = zip(block[: count // 2], block[count // 2 :], strict=True)
                block = [upper.shuffle(lower, half) for upper, lower in pairs for half in halves]
            for at, vector in enumerate(block):
                (rows + first * (2 * count) + at * VECTOR_BYTES).store(vector)
