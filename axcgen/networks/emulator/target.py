"""Which vector instructions the kernels are compiled for. The choice is made once for each process."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
import xxhash
from numba.core.codegen import get_host_cpu_features

from axcgen.errors import InputError


@dataclass(frozen=True)
class Target:
    name: str
    features: frozenset[str]
    lanes: int  # 32-bit sums in a vector
    pixels: int  # outputs that a tile keeps in registers, each one or two vectors wide


# Fastest first.
TARGETS = (
    Target("vnni", frozenset({"+avx512vnni", "+avx512bw"}), lanes=16, pixels=8),
    Target("avx2", frozenset({"+avx2"}), lanes=8, pixels=6),
    Target("portable", frozenset(), lanes=4, pixels=4),
)
# LLVM infers AVX2 from these values of NUMBA_CPU_NAME, when NUMBA_CPU_FEATURES is silent on it.
_AVX2_PROCESSORS = ("haswell", "broadwell", "skylake", "znver", "core-avx2", "x86-64-v3", "x86-64-v4")


def available() -> list[Target]:
    listed = numba.config.CPU_FEATURES
    features = set((get_host_cpu_features() if listed is None else listed).split(","))
    processor = numba.config.CPU_NAME or ""
    if processor.startswith(_AVX2_PROCESSORS) and features.isdisjoint(("-avx", "-avx2")):
        features.add("+avx2")
    return [target for target in TARGETS if target.features <= features]


def _chosen() -> Target:
    targets = {target.name: target for target in available()}
    name = os.environ.get("AXCGEN_SIMD") or next(iter(targets))
    if name not in targets:
        raise InputError(f"AXCGEN_SIMD must be one of {', '.join(targets)} on this processor, not {name!r}")
    return targets[name]


TARGET = _chosen()
LANES = TARGET.lanes
# Kernels read and write whole vectors, so every buffer has this many spare bytes after its end.
SLACK = 256

_SOURCES = ("target.py", "emit.py", "tiles.py", "passes.py")
_VERSION = xxhash.xxh32_hexdigest(b"".join(Path(__file__).with_name(name).read_bytes() for name in _SOURCES))


def kernel(function: Callable[..., None]) -> Any:
    """Numba's cache watches only a function's own file, so the name carries what else shapes its code."""
    function.__qualname__ += f"_{TARGET.name}_{_VERSION}"
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
