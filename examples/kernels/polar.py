"""Tables: a vector's length by a square root, and its projection by a cosine."""

import math

from axcgen import isqrt, kernel, lookup, signed, unsigned


def cosine(step):
    return round(127 * math.cos(2 * math.pi * step / 256))


@kernel(x=signed(8), y=signed(8), angle=unsigned(8))
def polar(x, y, angle):
    length = 8 * isqrt((x * x + y * y) >> 6)
    return {"length": length, "projection": (length * lookup(cosine, angle)) >> 7}
