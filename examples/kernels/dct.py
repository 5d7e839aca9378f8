"""The 8-point discrete cosine transform of JPEG, with 7 fractional bits in its cosines."""

import numpy as np

from axcgen import kernel, signed

FREQUENCY, POSITION = np.ogrid[:8, :8]
SCALE = np.where(FREQUENCY == 0, np.sqrt(1 / 8), np.sqrt(2 / 8))
BASIS = np.rint(128 * SCALE * np.cos((2 * POSITION + 1) * FREQUENCY * np.pi / 16)).astype(int)


@kernel(x=signed(8, shape=8))
def dct(x):
    return (BASIS @ x) >> 7
