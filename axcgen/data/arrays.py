"""Samples that come as arrays: .npz and .npy files, IDX files, and folders of images."""

import math
import re
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from axcgen.data.unpacking import MAX_UNPACKED_BYTES, check_archive, content_of, unpacked
from axcgen.errors import InputError

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".pgm", ".ppm", ".webp")

Arrays = tuple[np.ndarray, np.ndarray | None]


def read_npz(path: Path) -> Arrays:
    check_archive(path, 4 * MAX_UNPACKED_BYTES)
    with zipfile.ZipFile(path) as archive:
        members = {entry.filename.removesuffix(".npy").lower(): entry for entry in archive.infolist()}
        if "x" not in members:
            raise InputError(f"it must hold the arrays x and y, but has {', '.join(members) or 'none'}")
        arrays = {}
        for name in members.keys() & {"x", "y"}:
            with archive.open(members[name]) as file:
                arrays[name] = _read_array(file, members[name].file_size)
    return arrays["x"], arrays.get("y")


def read_npy(path: Path) -> Arrays:
    with path.open("rb") as file:
        return _read_array(file, path.stat().st_size), None


def is_idx(content: bytes) -> bool:
    return len(content) > 4 and content[:2] == b"\0\0" and content[2] in _IDX_TYPES


def read_idx(path: Path, content: bytes, need_labels: bool) -> Arrays:
    """The labels are in a second file, named as MNIST's are."""
    x = _idx_array(content)
    if x.ndim == 1:
        raise InputError("it holds labels; give the file of images, with this one beside it")
    labels_path = path.with_name(re.sub("idx[2-4]", "idx1", path.name.replace("images", "labels")))
    if labels_path != path and labels_path.is_file():
        return x, _idx_array(content_of(unpacked(labels_path)))
    if need_labels:
        name = "with 'labels' for 'images' in its name" if labels_path == path else labels_path.name
        raise InputError(f"its labels must be in a file beside it, {name}")
    return x, None


def read_image_folder(folder: Path) -> tuple[np.ndarray, list[str] | None]:
    """A folder for each class, or images alone. They come in the order of their paths."""
    from PIL import Image

    found = [path.relative_to(folder) for path in sorted(folder.rglob("*"))]
    paths = [
        path
        for path in found
        if path.suffix.lower() in _IMAGE_SUFFIXES and not any(part.startswith(".") for part in path.parts)
    ]
    if not paths:
        raise InputError("the folder has no images; it needs a folder of images for each class")
    loose = [path for path in paths if len(path.parts) == 1]
    if 0 < len(loose) < len(paths):
        raise InputError(f"{loose[0]} is in no class's folder")

    modes, size = set(), None
    for path in paths:
        with Image.open(folder / path) as image:
            modes.add(image.mode)
            size = size or image.size
            if image.size != size:
                raise InputError(f"{path} has size {image.size} but {paths[0]} has {size}; make them alike")
            if image.mode.startswith(("I", "F")):
                raise InputError(f"{path} has more than 8 bits a channel; save such images as an .npz")
    assert size is not None
    grey = modes <= {"1", "L", "LA"}
    shape = (len(paths), size[1], size[0], 1 if grey else 3)
    if math.prod(shape) > 4 * MAX_UNPACKED_BYTES:
        raise InputError(f"the images take more than the limit of {4 * MAX_UNPACKED_BYTES >> 30} GiB")
    x = np.empty(shape, np.uint8)
    for at, path in enumerate(paths):
        with Image.open(folder / path) as image:
            x[at] = np.asarray(image.convert("L" if grey else "RGB")).reshape(shape[1:])
    return x, None if loose else [path.parts[0] for path in paths]


def _read_array(file: IO[bytes], size: int) -> np.ndarray:
    """NumPy would set memory aside for whatever shape the header claims."""
    first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = (
        np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    )
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError("it holds pickled objects, which are never opened; save numbers or plain strings")
    if math.prod(shape) * dtype.itemsize > size:
        raise InputError(f"the file is too short for an array of shape {shape}")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _idx_array(content: bytes) -> np.ndarray:
    if not is_idx(content):
        raise InputError("the file of labels is not in IDX format")
    dtype, rank = np.dtype(_IDX_TYPES[content[2]]), content[3]
    shape = tuple(np.frombuffer(content, ">u4", rank, 4).tolist())
    if math.prod(shape) * dtype.itemsize != len(content) - 4 - 4 * rank:
        raise InputError(f"the file's length doesn't fit an array of shape {shape}")
    return np.frombuffer(content, dtype, offset=4 + 4 * rank).reshape(shape).astype(dtype.newbyteorder("="))
