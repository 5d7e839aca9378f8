import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from axcgen.data.reading import load_samples
from axcgen.errors import InputError

IMAGES = np.random.default_rng(0).integers(256, size=(4, 5, 6, 3), dtype=np.uint8)


def test_idx_equals_npz(shared):
    idx, npz = (
        load_samples(shared / "images" / name) for name in ("t10k-images-idx3-ubyte.gz", "mnist_test.npz")
    )
    assert (idx.values.shape, idx.values.dtype, idx.classes) == (
        (10000, 28, 28, 1),
        np.uint8,
        tuple(range(10)),
    )
    np.testing.assert_array_equal(idx.values, npz.values)
    np.testing.assert_array_equal(idx.labels, npz.labels)


def test_arrays_are_not_copied():
    table = np.zeros((4, 3), np.float32)
    assert load_samples(table, [True, False, True, True]).values is table
    assert load_samples(IMAGES[..., 0], need_labels=False).values.shape == (4, 5, 6, 1)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_folder_for_each_class(tmp_path, channels):
    for at, name in enumerate(["10", "10", "9", "9"]):
        (tmp_path / name).mkdir(exist_ok=True)
        Image.fromarray(IMAGES[at, ..., :channels].squeeze()).save(tmp_path / name / f"{at}.png")
    (tmp_path / "9" / "._2.png").write_text("left by macOS")
    samples = load_samples(tmp_path)
    np.testing.assert_array_equal(samples.values, IMAGES[..., :channels])
    assert (samples.classes, samples.labels.tolist()) == ((9, 10), [1, 1, 0, 0])
    Image.new("L", (2, 2)).save(tmp_path / "9" / "small.png")
    with pytest.raises(InputError, match=r"small.png has size \(2, 2\)"):
        load_samples(tmp_path)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": IMAGES}, "x and y, but has images"),
        ({"x": IMAGES}, "no labels"),
        ({"x": IMAGES, "y": np.array([{}] * 4)}, "pickled"),
    ],
)
def test_npz_refusals(tmp_path, arrays, cause):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        load_samples(tmp_path / "d.npz")


def test_sizes_that_the_file_does_not_back(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (10**9, 999)}
    )
    with zipfile.ZipFile(tmp_path / "d.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    (tmp_path / "images-idx3").write_bytes(b"\0\0\x08\x03" + b"\x7f\xff\xff\xff" * 3)
    for name in ("d.npz", "images-idx3"):
        with pytest.raises(InputError, match="an array of shape"):
            load_samples(tmp_path / name)
