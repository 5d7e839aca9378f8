"""The options that the command line and the Python API share, checked once."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from axcgen.errors import InputError

TARGETS = ("lut6", "xc7", "ice40", "ecp5", "asic")
OBJECTIVES = ("luts", "area", "power", "energy")


@dataclass(frozen=True, kw_only=True)
class CircuitOptions:
    """None leaves the choice to the design. A design refuses an option that it has no use for."""

    name: str = "axc"
    pipeline: int | None = None
    macs: int | None = None
    dsp: bool = False
    scores: bool = False
    bare: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", self.name):
            raise InputError(f"--name must be a letter, then letters, digits or _, not {self.name!r}")
        check_range("pipeline", self.pipeline, 0, 64)
        check_range("macs", self.macs, 1)


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """How a model file is opened and how samples reach it."""

    trust_pickle: bool = False
    input: str | None = None
    # Numbers, or text such as "1/255" or "0.2,0.3,0.4".
    scale: str | float | Sequence[float] | None = None
    offset: str | float | Sequence[float] | None = None


@dataclass(frozen=True, kw_only=True)
class ExploreOptions(ModelOptions):
    """None stands for the default of the model's family."""

    trees: int | None = None
    depth: int | None = None
    keep_structure: bool = False
    multipliers: str | Path | None = None
    alpha: float | None = None
    max_loss: float = 5.0
    metric: str = "accuracy"
    method: str = "best"
    estimator: str = "ranked"
    rank_alpha: float = 0.07
    rank_beta: float = 0.5
    rank_gamma: float = 2.0
    objective: str | None = None
    target: str | None = None
    liberty: str | Path | None = None
    budget: float | None = None
    population: int | None = None
    generations: int | None = None
    seed: int = 0
    jobs: int | None = None
    scheduler: str | None = None
    device: str = "cpu"
    board: str | Path | None = None
    port: str | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("best", "paper"))
        check_choice("metric", self.metric, ("accuracy", "balanced"))
        check_choice("estimator", self.estimator, ("ranked", "full"))
        check_choice("objective", self.objective, OBJECTIVES)
        check_choice("target", self.target, TARGETS)
        check_choice("device", self.device, ("cpu", "cuda"))
        check_range("trees", self.trees, 1, 10_000)
        check_range("depth", self.depth, 1)
        check_range("alpha", self.alpha, 0)
        check_range("max-loss", self.max_loss, 0, 100)
        check_range("rank-alpha", self.rank_alpha, 0)
        check_range("rank-beta", self.rank_beta, 0)
        check_range("rank-gamma", self.rank_gamma, 1)
        check_range("budget", self.budget, 1)
        check_range("population", self.population, 2, 10_000)
        check_range("generations", self.generations, 1)
        check_range("seed", self.seed, 0, 2**32 - 1)
        check_range("jobs", self.jobs, 1)

    def refuse(self, family: str, *names: str) -> None:
        """Stops if one of the named options was given, since `family` would ignore it."""
        for name in names:
            if getattr(self, name) != getattr(ExploreOptions, name):
                raise InputError(f"--{name.replace('_', '-')} does not apply to {family}")


def core_count(jobs: int | None) -> int:
    """`jobs`, or all the cores that this process may use."""
    check_range("jobs", jobs, 1)
    return jobs or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def check_choice(option: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"--{option} must be one of {', '.join(choices)}, not {value!r}")


def check_range(option: str, value: float | None, low: float, high: float = float("inf")) -> None:
    if value is not None and not low <= value <= high:
        allowed = f"at least {low}" if high == float("inf") else f"{low} to {high}"
        raise InputError(f"--{option} must be {allowed}, not {value}")
