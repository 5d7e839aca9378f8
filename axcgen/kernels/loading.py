"""Runs a kernel's file, which is the user's own program, and finds the kernel in it."""

import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path

from axcgen.errors import InputError
from axcgen.kernels.declaration import Kernel, blaming
from axcgen.options import ModelOptions


def read(path: Path, options: ModelOptions | None = None) -> Kernel:
    if not path.is_file():
        raise InputError(f"{path}: no such kernel file")
    if path.suffix.lower() != ".py":
        raise InputError(f"{path}: a kernel is a .py file")
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)  # as under `python FILE`, it may import its neighbours
    try:
        # Standard output is for results, whatever the file prints.
        with redirect_stdout(sys.stderr):
            with blaming(str(path)):
                names = runpy.run_path(str(path))
            found = _only_kernel(
                path, {value: name for name, value in names.items() if type(value) is Kernel}
            )
            _ = found.trace
    finally:
        sys.path.remove(folder)
    return found


def _only_kernel(path: Path, kernels: dict[Kernel, str]) -> Kernel:
    own = [each for each in kernels if each.function.__code__.co_filename == str(path)] or list(kernels)
    if len(own) != 1:
        listed = ", ".join(kernels[each] for each in own) or "none"
        raise InputError(f"{path}: the file must have one function under @kernel, but has {listed}")
    return own[0]
