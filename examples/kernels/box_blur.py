"""A 3x3 box blur of an 8x8 colour tile with its border."""

from axcgen import kernel, unsigned

SIZE = 8


@kernel(image=unsigned(8, shape=(SIZE + 2, SIZE + 2, 3)))
def blur(image):
    return (
        sum(image[row : row + SIZE, column : column + SIZE] for row in range(3) for column in range(3)) // 9
    )
