"""Random kernels. Each is a plain function too, so Python's own integers give the right answers."""

import itertools
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

from axcgen import kernel, lookup, signed, unsigned

EXAMPLES = Path(__file__).parents[2] / "examples" / "kernels"

OPERATORS = {
    "add": lambda a, b, c: a + b,
    "sub": lambda a, b, c: a - b,
    "mul": lambda a, b, c: min(max(a, -300), 300) * b,
    "scale": lambda a, b, c: c * a + b,
    "offset": lambda a, b, c: c - a,
    "div": lambda a, b, c: a // (abs(b) + 1),
    "div by negative": lambda a, b, c: a // min(b, -2),
    "div by constant": lambda a, b, c: (a + b) // (c or 3),
    "shl": lambda a, b, c: a << c % 3,
    "shr": lambda a, b, c: (a + b) >> c % 4,
    "shift by value": lambda a, b, c: a >> min(abs(b), 3),
    "abs": lambda a, b, c: abs(a),
    "min": lambda a, b, c: min(a, b),
    "max": lambda a, b, c: max([a, b, c]),
    "table": lambda a, b, c: lookup(lambda value: value**3 % 23 - 9, min(max(a, -20), 20)),
}
TYPES = [unsigned(4), signed(4), unsigned(3), signed(3)]


@st.composite
def kernels(draw):
    picks = st.integers(0, 20)
    steps = draw(
        st.lists(
            st.tuples(st.sampled_from(list(OPERATORS)), picks, picks, st.integers(-23, 23)),
            min_size=1,
            max_size=6,
        )
    )

    def program(x, y, z):
        values = [x, y, z]
        for name, first, second, constant in steps:
            values.append(
                OPERATORS[name](values[~(first % len(values))], values[second % len(values)], constant)
            )
        return values[3:]

    return kernel(**{name: draw(st.sampled_from(TYPES)) for name in "xyz"})(program)


def all_inputs(declared):
    ranges = [range(each.low, each.high + 1) for each in declared.parameters]
    return np.array(list(itertools.product(*ranges)))


def plain_outputs(declared, codes):
    return np.array([np.ravel(declared(*row)) for row in codes.tolist()])
