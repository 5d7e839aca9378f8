"""The values that a kernel's function is called with. Arithmetic on them records a graph."""

import math
from builtins import max, min  # noqa: UP029 - the real ones, which tracing stands in for
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from axcgen.errors import InputError
from axcgen.kernels.builder import Builder
from axcgen.kernels.graph import Table, bits_for

MAX_NODES = 500_000
MAX_TABLE_ENTRIES = 1 << 16
# Leaves room in 64 bits for a sign, and for the difference between a value and its approximation.
MAX_VALUE_BITS = 61

_FLOAT = "a kernel takes integers only; scale the float to an integer and shift the result"
_BRANCH = "a kernel can't compare or branch on a traced value; use min, max, abs or axcgen.lookup"
_CONVERSION = (
    "a traced value can't become a plain number or an index; use axcgen.lookup or axcgen.isqrt for a "
    "function or table, and dtype=object for an array that collects results"
)


class Recording(Builder):
    """A builder that takes the user's values and keeps to the limits."""

    def __init__(self) -> None:
        super().__init__()
        self.table_numbers: dict[tuple[object, int], int] = {}

    def node_of(self, value: object) -> int:
        if type(value) is Traced:
            return value.at
        if isinstance(value, int | np.integer):
            return self.wrap(self.constant(int(value))).at
        if isinstance(value, float | np.floating):
            raise InputError(f"{value} is a float: {_FLOAT}")
        raise InputError(f"a kernel computes with integers, not with a {type(value).__name__}")

    def wrap(self, at: int) -> "Traced":
        node = self.nodes[at]
        if at >= MAX_NODES:
            raise InputError(f"the kernel has over {MAX_NODES:,} inputs and operators, which is the limit")
        if node.high >> MAX_VALUE_BITS > 0 or node.low >> MAX_VALUE_BITS < -1:
            raise InputError(
                f"this value needs {bits_for(node.low, node.high)} bits, and the limit is {MAX_VALUE_BITS} "
                "and a sign; shift its operands right first"
            )
        return Traced(self, at)

    def div(self, left: int, right: int) -> int:
        try:
            return super().div(left, right)
        except ZeroDivisionError as error:
            raise InputError(
                f"the divisor can be zero, as it is or once bits are dropped: {error}; use max(divisor, 1)"
            ) from None


def _operators(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    build = getattr(Recording, name)

    def forward(self: "Traced", other: object) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        recording = self.recording
        return recording.wrap(build(recording, self.at, recording.node_of(other)))

    def reflected(self: "Traced", other: object) -> Any:
        recording = self.recording
        return recording.wrap(build(recording, recording.node_of(other), self.at))

    return forward, reflected


def _refuse(message: str) -> Any:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise InputError(message)

    return refuse


def _unsupported(symbol: str, hint: str = "") -> Any:
    return _refuse(
        f"{symbol} is not supported in a kernel{hint}; it has + - * // << >> abs min max @ and tables"
    )


def _apply_ufunc(_: object, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if ufunc.__name__ not in _UFUNCS:
        _unsupported(f"numpy.{ufunc.__name__}", " (for a function, see axcgen.lookup and axcgen.isqrt)")()
    if "out" in options:
        options["out"] = tuple(np.asarray(array) for array in options["out"])
        if options["out"][0].dtype != object:
            raise InputError(_CONVERSION)
    options.pop("dtype", None)
    arrays = (np.array(each, object) for each in inputs)
    return _viewed(getattr(_UFUNCS[ufunc.__name__] or ufunc, method)(*arrays, **options))


class Traced:
    """An integer that is not known yet."""

    __slots__ = ("at", "recording")

    def __init__(self, recording: Recording, at: int) -> None:
        self.recording = recording
        self.at = at

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __floordiv__, __rfloordiv__ = _operators("div")
    _least, _greatest = _operators("min")[0], _operators("max")[0]

    def __neg__(self) -> "Traced":
        return 0 - self

    def __pos__(self) -> "Traced":
        return self

    def __abs__(self) -> "Traced":
        return self.recording.wrap(self.recording.abs(self.at))

    def __lshift__(self, bits: Any) -> Any:
        if isinstance(bits, Traced | np.ndarray):
            return self * lookup(_power_of_two, bits)
        return self.recording.wrap(self.recording.shl(self.at, self._shift(bits)))

    def __rshift__(self, bits: Any) -> Any:
        if isinstance(bits, Traced | np.ndarray):
            return self // lookup(_power_of_two, bits)
        return self.recording.wrap(self.recording.shr(self.at, self._shift(bits)))

    def __rlshift__(self, value: int) -> Any:
        return value * lookup(_power_of_two, self)

    def __rrshift__(self, value: int) -> Any:
        return value // lookup(_power_of_two, self)

    def _shift(self, bits: object) -> int:
        if not isinstance(bits, int | np.integer) or not 0 <= bits <= 1024:
            raise InputError(f"a shift is by a whole number of bits from 0 to 1024, not {bits}")
        return int(bits)

    __array_ufunc__ = _apply_ufunc
    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __hash__ = _refuse(_BRANCH)
    __int__ = __index__ = __float__ = __round__ = _refuse(_CONVERSION)
    __truediv__ = __rtruediv__ = _refuse("/ gives a float, and a kernel takes integers only; use //")
    __pow__ = __rpow__ = _unsupported("**", " (write x * x)")
    __mod__ = __rmod__ = __divmod__ = _unsupported("%", " (write x - x // y * y)")
    __and__ = __rand__ = _unsupported("&")
    __or__ = __ror__ = _unsupported("|")
    __xor__ = __rxor__ = _unsupported("^")
    __invert__ = _unsupported("~")


class TracedArray(np.ndarray):
    """An object array on which NumPy's minimum, maximum and clip record a node and don't compare."""

    __array_priority__ = 1.0
    __array_ufunc__ = _apply_ufunc

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        """Widening, which plain NumPy code needs against overflow, changes nothing here."""
        dtype = np.dtype(dtype)
        if dtype.kind not in "iuO":
            raise InputError(f"astype({dtype}): {_FLOAT}")
        for value in self.flat if dtype.kind != "O" else ():
            low, high = value.recording.nodes[value.at][4:6] if type(value) is Traced else (value, value)
            if low < np.iinfo(dtype).min or high > np.iinfo(dtype).max:
                raise InputError(f"astype({dtype}) would wrap values from {low} to {high}; clip them first")
        return self.copy()


def _viewed(result: Any) -> Any:
    return result.view(TracedArray) if isinstance(result, np.ndarray) else result


def _least(a: Any, b: Any) -> Any:
    return a._least(b) if type(a) is Traced else b._least(a) if type(b) is Traced else min(a, b)


def _greatest(a: Any, b: Any) -> Any:
    return a._greatest(b) if type(a) is Traced else b._greatest(a) if type(b) is Traced else max(a, b)


def _stand_in(builtin: Callable[..., Any], pair: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def extreme(*values: Any, **options: Any) -> Any:
        items = list(values[0]) if len(values) == 1 else values
        if not options and any(type(item) is Traced for item in items):
            return reduce(pair, items)
        return builtin(items, **options)

    return extreme


# Python's min and max compare their arguments, so these take their place during a trace.
BUILTIN_STAND_INS = {"min": _stand_in(min, _least), "max": _stand_in(max, _greatest)}

_UFUNCS: dict[str, Any] = {
    **dict.fromkeys(("add", "subtract", "multiply", "floor_divide", "negative", "positive", "absolute")),
    **dict.fromkeys(("left_shift", "right_shift", "matmul", "square")),
    "minimum": np.frompyfunc(_least, 2, 1, identity=None),
    "maximum": np.frompyfunc(_greatest, 2, 1, identity=None),
    "clip": np.frompyfunc(lambda value, low, high: _least(_greatest(value, low), high), 3, 1),
}


def lookup(table: Callable[[int], int] | Sequence[int], x: Any) -> Any:
    """`table(x)` or `table[x]`, for an integer or each of an array's. In the circuit it is a ROM."""
    if isinstance(x, np.ndarray):
        looked_up = np.frompyfunc(lambda each: lookup(table, each), 1, 1)(np.array(x, object))
        return _viewed(looked_up) if x.dtype == object else np.array(looked_up, np.int64)
    if type(x) is not Traced:
        return table(int(x)) if callable(table) else table[x]
    recording = x.recording
    low, high = recording.nodes[x.at][4:6]
    if high - low >= MAX_TABLE_ENTRIES:
        raise InputError(f"this table needs {high - low + 1:,} entries; the limit is {MAX_TABLE_ENTRIES:,}")
    if not callable(table) and not 0 <= low <= high < len(table):
        raise InputError(f"the index runs from {low} to {high}, but the table has {len(table)} entries")
    entries = tuple(map(table, range(low, high + 1)) if callable(table) else table[low : high + 1])
    number = recording.table_numbers.setdefault((entries, low), len(recording.tables))
    if number == len(recording.tables):
        for entry in entries:
            if not isinstance(entry, int | np.integer) or int(entry).bit_length() > MAX_VALUE_BITS:
                raise InputError(f"a table holds integers of up to {MAX_VALUE_BITS} bits, not {entry}")
        recording.tables.append(Table(low, np.array(entries, np.int64)))
    return recording.wrap(recording.table(x.at, number))


def isqrt(x: Any) -> Any:
    """The square root, rounded down."""
    return lookup(math.isqrt, x)


def _power_of_two(bits: int) -> int:
    if not 0 <= bits < MAX_VALUE_BITS:
        raise InputError(f"the shift can be by {bits} bits; it must stay within 0 to {MAX_VALUE_BITS - 1}")
    return 1 << bits
