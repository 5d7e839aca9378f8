"""The product of two 4x4 matrices of 8-bit elements."""

from axcgen import kernel, unsigned


@kernel(a=unsigned(8, shape=(4, 4)), b=unsigned(8, shape=(4, 4)))
def product(a, b):
    return a @ b
