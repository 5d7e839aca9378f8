"""Times each command and its Python call, cold and warm, and how the calls grow with their input."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl
import skops.io
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier

import axcgen
from axcgen.doctor import find_tools

KERNELS = Path(__file__).parent.parent / "examples" / "kernels"
TRAINING_ROWS = 1000
BOARD = "ulx3s-85f"
# The command's words, and its Python call if it has one.
Job = tuple[list[object], Callable[[], object] | None]


@dataclass(frozen=True)
class Case:
    """Made-up rows, with a forest or else a network of dense layers."""

    rows: int
    trees: int = 0
    layers: int = 0
    simulated: int = 50
    kernel: str = "sums"

    def jobs(self, folder: Path, slow: bool = False) -> Iterator[Job]:
        """In an order in which each finds what it needs."""
        model, data, run = self._write(folder)
        # With one job, no worker process outlives a call and keeps its cache.
        search = {"generations": 3, "population": 8, "jobs": 1, "keep_structure": bool(self.trees)}
        flags = ["--generations", 3, "--population", 8, "--jobs", 1, *["--keep-structure"] * bool(self.trees)]
        kernel, rtl, exact = KERNELS / f"{self.kernel}.py", folder / "rtl", ["--point", "exact"]

        def point() -> axcgen.Point:
            return axcgen.open_run(run).point("exact")

        yield (
            ["explore", data, "--model", model, "-o", run, "--overwrite", *flags],
            partial(axcgen.explore, data, model=model, output=run, overwrite=True, **search),
        )
        yield ["front", run], lambda: axcgen.open_run(run).front
        yield ["predict", run, data, *exact], lambda: point().predict(data)
        yield ["report", run], lambda: axcgen.open_run(run).report()
        yield ["compare", run, run], lambda: axcgen.open_run(run).compare(run).summary
        yield ["verilog", run, "-o", rtl, *exact], lambda: point().verilog(rtl)
        if self.trees:
            yield ["synth", run, *exact], lambda: point().synth()
        rows = self.simulated
        yield ["simulate", run, data, "--rows", rows, *exact], lambda: point().simulate(data, rows=rows)
        yield ["analyze", kernel, "--drop", 2, "--alpha", 4], partial(axcgen.analyze, kernel, 2, 4)
        if slow:
            yield (
                ["bitstream", run, "--board", BOARD, "-o", rtl, *exact],
                lambda: point().bitstream(BOARD, rtl),
            )
            yield (
                ["board", run, data, "--port", "sim", "--rows", 20, *exact],
                lambda: point().board(data, "sim", rows=20),
            )

    def _write(self, folder: Path) -> tuple[Path, Path, Path]:
        X, y = make_classification(
            self.rows + TRAINING_ROWS, 12, n_informative=8, n_classes=2, random_state=0
        )
        X = (16 * X + 128).clip(0, 255).astype(int)
        if self.trees:
            model = RandomForestClassifier(self.trees, max_depth=4, random_state=0)
        else:
            model = MLPClassifier((8,) * (self.layers - 1), max_iter=60, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            skops.io.dump(model.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS]), folder / "model.skops")
        pl.DataFrame(X).with_columns(label=y)[TRAINING_ROWS:].write_csv(folder / "rows.csv")
        return folder / "model.skops", folder / "rows.csv", folder / "run"


SMALL = Case(rows=1000, trees=2)
LARGE = Case(rows=200_000, trees=20, simulated=500, kernel="image_blending")
FOREST, NETWORK = Case(rows=20_000, trees=2), Case(rows=2000, layers=2, simulated=3)
GROWTH = {
    FOREST: {
        "10 x rows": replace(FOREST, rows=200_000, simulated=500),
        "10 x trees": replace(FOREST, trees=20),
    },
    NETWORK: {
        "10 x rows": replace(NETWORK, rows=20_000, simulated=30),
        "10 x layers": replace(NETWORK, layers=20),
    },
}


class Bench:
    def __init__(self, root: Path, cpu_time: bool) -> None:
        self._root, self._clock = root, cpu_seconds if cpu_time else time.perf_counter

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._root))

    def seconds(self, work: Callable[[], object]) -> float:
        start = self._clock()
        work()
        return self._clock() - start

    def commands(self, slow: bool) -> None:
        print("| Command | Input | Cold s | Warm s | Python call s |\n|---|---|---|---|---|")
        plain: list[Job] = [(["--help"], None), (["doctor"], find_tools), (["multipliers"], None)]
        plain += [(["demo", "-o", "demo"], None)] * slow
        small, large = (case.jobs(self.folder(), slow) for case in (SMALL, LARGE))
        for size, jobs in {"": plain, "small": small, "large": large}.items():
            for words, call in jobs:
                os.environ["AXCGEN_CACHE"] = str(cache := self.folder())
                environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
                command = [sys.executable, "-m", "axcgen", *map(str, words)]
                run = partial(subprocess.run, command, env=environment, check=True, capture_output=True)
                cold, warm = (self.seconds(partial(run, cwd=self.folder())) for _ in range(2))
                python = "" if call is None else f"{min(self.seconds(call) for _ in range(2)):.3f}"
                print(f"| {words[0]} | {size} | {cold:.2f} | {warm:.2f} | {python} |", flush=True)
        print(
            "\nCold starts with no compiled code and no Yosys results; warm is the same command again. "
            f"Small is {SMALL.rows:,} rows and {SMALL.trees} trees, large {LARGE.rows:,} and {LARGE.trees}."
        )

    def growth(self) -> None:
        for base, larger in GROWTH.items():
            self._calls(base)  # imports and compiled code
            first, *others = map(self._calls, (base, *larger.values()))
            model = f"{base.trees} trees" if base.trees else f"{base.layers} layers"
            print(f"\n| Python call, seconds | {model}, {base.rows:,} rows | {' | '.join(larger)} |")
            print("|---|---|---|---|")
            for name, seconds in first.items():
                grown = " | ".join(f"{each[name]:.3f} ({each[name] / seconds:.1f} x)" for each in others)
                print(f"| {name} | {seconds:.3f} | {grown} |", flush=True)

    def _calls(self, case: Case) -> dict[object, float]:
        times = {}
        for (name, *_), call in case.jobs(self.folder()):
            if call is not None and name not in ("front", "compare", "analyze"):
                os.environ["AXCGEN_CACHE"] = str(self.folder())
                times[name] = self.seconds(call)
        return times


def cpu_seconds() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("both", "commands", "growth"), nargs="?", default="both")
    parser.add_argument("--slow", action="store_true", help="also demo, bitstream and board")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    # As after a pip install, Python's own bytecode is kept even in a cold run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(Path(name), options.cpu_time)
        if options.table != "growth":
            bench.commands(options.slow)
        if options.table != "commands":
            bench.growth()
