"""The real cost of a search's candidate: one figure of what `axcgen synth` prints."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from axcgen.design import Design
from axcgen.eda.asic.library import load_library
from axcgen.eda.synthesis import Flow, synthesize_design
from axcgen.errors import InputError
from axcgen.options import CircuitOptions, ExploreOptions

_FIGURES = {"luts": "luts", "area": "area", "power": "power_mw"}


def yosys_measure(
    options: ExploreOptions, objective: str, stimulus: np.ndarray
) -> Callable[[Design, float | None], float]:
    """A function of a design and a time limit, which pickles. `stimulus` is the codes of some samples."""
    if objective not in _FIGURES:
        raise InputError(
            f"--objective must be one of {', '.join(_FIGURES)} for this model, not {objective!r}"
        )
    target = options.target or ("lut6" if objective == "luts" else "asic")
    if (target == "asic") == (objective == "luts"):
        needed = "an FPGA target" if objective == "luts" else "--target asic"
        raise InputError(f"--objective {objective} needs {needed}, not --target {target}")
    flow = Flow(target=target, liberty=Path(options.liberty).absolute() if options.liberty else None)
    if objective == "power" and not load_library(flow.liberty).timed:
        raise InputError(
            f"--objective power needs timing and power tables, but {flow.liberty} has only areas"
        )
    return partial(_measure, flow, _FIGURES[objective], stimulus if target == "asic" else stimulus[:0])


def _measure(
    flow: Flow, figure: str, stimulus: np.ndarray, design: Design, timeout: float | None = None
) -> float:
    return float(synthesize_design(design, CircuitOptions(), flow, stimulus, timeout=timeout, jobs=1)[figure])
