"""Compiles Verilog for Icarus or Verilator and runs a cocotb test module on it.

cocotb's own runner makes every signal visible, which stops Verilator from optimising, and keeps no build.
"""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import cocotb_tools.config
import find_libpython

from axcgen.eda.cache import key_of
from axcgen.eda.process import run_tool
from axcgen.errors import InputError
from axcgen.files import cache_folder, write_atomically
from axcgen.options import core_count

_KEPT_BUILDS = 16


def run_cocotb(
    simulator: str,
    sources: Mapping[str, str],
    top: str,
    test_module: str,
    folder: Path,
    plusargs: Sequence[str] = (),
    *,
    optimize: bool = True,
) -> Path:
    """Runs in `folder` and returns the log. `sources` holds each file's text by name.

    Under Verilator, cocotb sees only the signals marked `public_flat_rd` or `public_flat_rw`.
    """
    libpython = os.environ.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
    if libpython is None:
        raise InputError("cocotb needs a Python with a shared libpython; `uv python install` provides one")
    for name, text in sources.items():
        (folder / name).write_text(text, encoding="utf-8")
    if simulator == "icarus":
        run_tool("Icarus", ["iverilog", "-g2005", "-s", top, "-o", "bench.vvp", *sources], folder)
        command = ["vvp", "-m", str(cocotb_tools.config.lib_entry("vpi", "icarus")), "bench.vvp"]
    else:
        command = [str(_verilated(sources, top, folder, optimize))]
    environment = {
        "GPI_USERS": f"{libpython};{cocotb_tools.config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "COCOTB_TOPLEVEL": top,
        "COCOTB_TEST_MODULES": test_module,
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "TOPLEVEL_LANG": "verilog",
    }
    return run_tool(simulator.capitalize(), [*command, *plusargs], folder, environment=environment)


def _verilated(sources: Mapping[str, str], top: str, folder: Path, optimize: bool) -> Path:
    """The simulation program. It is cached, and so are the objects of Verilator's run-time library."""
    version = run_tool("Verilator", ["verilator", "--version"], folder).read_text()
    libraries = cocotb_tools.config.libs_dir
    home = cache_folder() / "verilator" / key_of(version, libraries, sys.version)
    kept = home / f"{key_of(dict(sources), top, optimize)}.bench"
    program = folder / "bench"
    with suppress(FileNotFoundError):
        shutil.copyfile(kept, program).chmod(0o700)
        return program

    shutil.copy(cocotb_tools.config.share_dir / "lib" / "verilator" / "verilator.cpp", folder / "main.cpp")
    options = "--cc --exe --vpi --timing -O3 --x-assign fast --x-initial fast -Wno-fatal -Wno-lint"
    options += f" --no-assert -Mdir . --prefix Vtop -o bench --top-module {top} --output-split-cfuncs 2000"
    run_tool("Verilator", ["verilator", *options.split(), "main.cpp", *sources], folder)
    for runtime in home.glob("*.o"):
        shutil.copyfile(runtime, folder / runtime.name)
    # Make can't take a path with a space, so it is shown none.
    make = ["make", "-f", "Vtop.mk", f"-j{min(core_count(None), 8)}", "CURDIR=.", "OPT_GLOBAL=-O1"]
    make += [f"OPT_FAST={'-O1' if optimize else '-O0'}"]
    make += ['USER_LDLIBS=-L"$$COCOTB_LIBS" -Wl,-rpath,"$$COCOTB_LIBS" -lcocotbvpi_verilator']
    run_tool("Verilator", make, folder, environment={"COCOTB_LIBS": str(libraries)})

    with suppress(OSError):
        for runtime in folder.glob("verilated*.o"):
            write_atomically(home / runtime.name, runtime.read_bytes())
        for old in sorted(home.glob("*.bench"), key=lambda path: path.stat().st_mtime)[:-_KEPT_BUILDS]:
            old.unlink()
        write_atomically(kept, program.read_bytes())
    return program
