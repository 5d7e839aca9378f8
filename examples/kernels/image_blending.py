"""Blends two 64x64 colour images, 30% to 70%: 24,576 products and 12,288 sums."""

from axcgen import kernel, unsigned

IMAGE = unsigned(8, shape=(64, 64, 3))


@kernel(a=IMAGE, b=IMAGE)
def blend(a, b):
    return (77 * a + 179 * b) >> 8
