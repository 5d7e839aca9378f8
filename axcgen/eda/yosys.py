"""Runs a Yosys script in a child process, since a Yosys error ends the process that hosts it."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

from axcgen.eda.process import run_tool
from axcgen.errors import InputError

# The child imports nothing else, and skips freeing the design.
_CHILD = """
import ctypes, os
from pyosys import libyosys
libyosys.run_pass("script script.ys")
ctypes.CDLL(None).fflush(None)
os._exit(0)
"""


def run_yosys(
    script: Sequence[str], folder: Path, *, timeout: float | None = None, system: bool = False
) -> Path:
    """Runs the commands in `folder` and returns the log's path. `system` picks the `yosys` on PATH."""
    (folder / "script.ys").write_text("\n".join(script) + "\n")
    command = [_system_yosys(), "-s", "script.ys"] if system else [sys.executable, "-P", "-c", _CHILD]
    # ABC's files then go with the folder, and their names hold no space.
    return run_tool("Yosys", command, folder, timeout=timeout, environment={"TMPDIR": "."})


@cache
def yosys_version(system: bool = False) -> str:
    if not system:
        return metadata.version("pyosys")
    banner = subprocess.run([_system_yosys(), "-V"], capture_output=True, text=True).stdout
    return banner.removeprefix("Yosys").strip()


def _system_yosys() -> str:
    program = shutil.which("yosys")
    if program is None:
        raise InputError("there is no yosys on PATH; leave out --system-yosys to use the packaged one")
    return str(Path(program).absolute())
