"""The vector loops over flat buffers: staging an input, requantising sums, and adding two tensors."""

from collections.abc import Callable

from axcgen.networks.emulator.emit import F32, F64, I8, I16, I32, I64, Code, Value, emitted
from axcgen.networks.emulator.target import LANES

# Double rounding comes in three forms, each for more layers than the one before: those that clamp
# every negative sum away, those with ratios below 1/2, and all.
RECTIFIED, SIGNED, AMPLIFIED, AWAY, EVEN = range(5)
_BYTES = 4 * LANES
_BELOW_HALF = 0.49999999999999994  # adding 0.5 itself would carry this number up to 1
_FLOAT_UNITS = 0x4B40_0000  # the bits of 1.5 * 2 ** 23, from where a float32 counts in ones

Rounding = Callable[[Value], Value]


@emitted
def stage_row(code: Code, source: Value, length: Value, mask: Value, shift: Value, staged: Value) -> None:
    """Writes `((x + 128) & mask) >> shift`. The bits shifted out must be masked."""
    with code.loop(0, length, _BYTES) as at:
        masked = ((source + at).load(I8, _BYTES) ^ -128) & mask
        (staged + at).store(masked.view(I16, _BYTES // 2).shift_in_zeros(shift))


@emitted
def fill(code: Code, staged: Value, length: Value, byte: Value) -> None:
    with code.loop(0, length, _BYTES) as at:
        (staged + at).store(byte.to(I8).spread(_BYTES))


def _double_rounding(form: int, terms: list[Value], low: Value, high: Value) -> Rounding:
    """Both roundings as one nudge to a 64-bit product, whose high half is then shifted."""
    significand, nudge, negative_nudge, right, left = (term.load(I64, LANES) for term in terms)
    right, left = right.to(I32), left.to(I32)
    limit = left.like(1 << 30) >> left
    halves = [(significand[odd::2], nudge[odd::2], negative_nudge[odd::2]) for odd in (0, 1)]

    def rounded(sums: Value) -> Value:
        if form == AMPLIFIED:
            sums = (left < 1).choose(sums, sums.clip(limit.like(0) - limit, limit) << left)
        pairs = sums.view(I64, LANES // 2)
        nudged = []
        for operand, (factor, up, down) in zip((pairs, pairs.shift_in_zeros(32)), halves, strict=True):
            product = (operand << 32 >> 32) * (factor << 32 >> 32)
            nudged.append(
                (product + (up if form == RECTIFIED else (product < 0).choose(down, up))).view(I32, LANES)
            )
        high_halves = nudged[0].shuffle(nudged[1], (at | 1 | at % 2 * LANES for at in range(LANES)))
        return (high_halves >> right).clip(low, high)

    return rounded


def _float64_away(form: int, terms: list[Value], low: Value, high: Value) -> Rounding:
    ratio = terms[0].load(F64, LANES)

    def rounded(sums: Value) -> Value:
        product = (sums.to(F64) * ratio).clip(low, high)
        return (product + (product < 0.0).choose(product.like(-_BELOW_HALF), _BELOW_HALF)).to(I32)

    return rounded


def _float32_even(form: int, terms: list[Value], low: Value, high: Value) -> Rounding:
    ratio = terms[0].load(F64, LANES).to(F32)
    return lambda sums: ((sums.to(F32) * ratio).clip(low, high) + 1.5 * 2**23).view(I32, LANES) - _FLOAT_UNITS


_FORMS = dict.fromkeys((RECTIFIED, SIGNED, AMPLIFIED), _double_rounding) | {
    AWAY: _float64_away,
    EVEN: _float32_even,
}


@emitted
def requantise(
    code: Code,
    form: Value,
    sums: Value,
    count: Value,
    terms: Value,
    period: Value,
    zero_point: Value,
    low: Value,
    high: Value,
    codes: Value,
) -> None:
    """`terms` has rows of `period` 64-bit words, one for each sum until the channels and lanes repeat."""
    for number, rule in _FORMS.items():
        with code.case(form, number), code.loop(0, period, LANES) as phase:
            rows = [terms + (period * row + phase) * 8 for row in range(5)]
            rounded = rule(number, rows, low - zero_point, high - zero_point)
            with code.loop(phase, count, period) as at:
                (codes + at).store(rounded((sums + at * 4).load(I32, LANES)).to(I8) + zero_point)


@emitted
def add_linearly(
    code: Code, first: Value, second: Value, count: Value, line: Value, table: Value, codes: Value
) -> None:
    """A line in fixed point gives the code, unless it lies so near a step that the table must decide."""
    slope_a, slope_b, intercept, shift, doubt, low, high = ((line + 8 * at).load(I64) for at in range(7))
    fraction = (code.constant(1) << shift) - 1
    with code.loop(0, count, LANES) as at:
        a, b = ((operand + at).load(I8, LANES).to(I32) for operand in (first, second))
        level = a * slope_a + b * slope_b + intercept
        (codes + at).store((level >> shift).clip(low, high).to(I8))
        with code.when(((level & fraction) < doubt).any(), likely=False), code.loop(at, at + LANES) as lane:
            row, column = ((operand + lane).load(I8).to(I64) + 128 for operand in (first, second))
            (codes + lane).store((table + row * 256 + column).load(I8))
