"""The product of two 4x4 matrices of 16-bit elements."""

from axcgen import kernel, unsigned


@kernel(a=unsigned(16, shape=(4, 4)), b=unsigned(16, shape=(4, 4)))
def product(a, b):
    return a @ b
