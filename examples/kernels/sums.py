"""Three consecutive sums."""

from axcgen import kernel, unsigned


@kernel(x=unsigned(8, shape=4))
def total(x):
    return x[0] + x[1] + x[2] + x[3]
