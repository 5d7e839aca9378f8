"""Blends two pixels by a weight that is an input too, so that it is used twice."""

from axcgen import kernel, unsigned


@kernel(a=unsigned(8), b=unsigned(8), weight=unsigned(8))
def blend(a, b, weight):
    return (a * weight + b * (255 - weight)) >> 8
