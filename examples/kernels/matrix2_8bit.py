"""The product of two 2x2 matrices of 8-bit elements."""

from axcgen import kernel, unsigned


@kernel(a=unsigned(8, shape=(2, 2)), b=unsigned(8, shape=(2, 2)))
def product(a, b):
    return a @ b
