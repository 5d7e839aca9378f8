"""The product of two 2x2 matrices of 16-bit elements."""

from axcgen import kernel, unsigned


@kernel(a=unsigned(16, shape=(2, 2)), b=unsigned(16, shape=(2, 2)))
def product(a, b):
    return a @ b
