import os
import subprocess
import sys
from pathlib import Path

import pytest

from axcgen.networks.emulator.target import TARGET, available

# Processors that have no wider instructions, so that the code is what they would really run.
PROCESSORS = {"avx2": "haswell", "portable": "generic"}


def python(*words, **variables):
    return subprocess.run(
        [sys.executable, *words], env=os.environ | variables, capture_output=True, text=True
    )


@pytest.mark.parametrize("name", [target.name for target in available() if target != TARGET])
def test_the_kernel_tests_pass_on_the_other_paths(name):
    variables = {"NUMBA_CPU_NAME": PROCESSORS[name], "NUMBA_CPU_FEATURES": ""} if name in PROCESSORS else {}
    script = (
        "import sys, pytest; from axcgen.networks.emulator.target import TARGET;"
        "assert TARGET.name == sys.argv[1], TARGET; sys.exit(pytest.main(sys.argv[2:]))"
    )
    tests = str(Path(__file__).with_name("test_kernels.py"))
    done = python("-c", script, name, tests, "-xq", "-pno:cacheprovider", AXCGEN_SIMD="", **variables)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_path_can_be_asked_for_and_a_wrong_one_is_refused():
    script = "from axcgen.networks.emulator.target import TARGET; print(TARGET.name)"
    assert python("-c", script, AXCGEN_SIMD="portable").stdout == "portable\n"
    assert "AXCGEN_SIMD must be one of" in python("-c", script, AXCGEN_SIMD="sse").stderr
