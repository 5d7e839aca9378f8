"""The comparison of Barbareschi and Barone: their method with ranked rows, against scoring on all rows.

Each case has the paper's population and generations. The `search` table leaves Yosys out, so both fronts are
priced by one cost model. The `commands` table times whole runs of the paper's method and of the default.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import axcgen
from axcgen.report.wording import cost_text
from axcgen.search.fronts import coverage

DATA = Path(__file__).parents[2] / "shared" / "data"


def images(name, model):
    path = DATA / "images" / f"{name}_test.npz"
    return {"X": path, "test": path, "model": DATA / "tflite" / f"{model}.tflite", "scale": "1/255"}


# What to explore, population, generations, and the share of rows that the paper saved.
CASES = {
    "avila": ({"X": DATA / "tabular/avila.csv", "trees": 5}, 20, 31, 17),
    "drybean": ({"X": DATA / "tabular/drybean.csv", "trees": 13, "depth": 10}, 35, 59, 7),
    "spambase": ({"X": DATA / "tabular/spambase.csv", "trees": 20, "depth": 10}, 100, 151, 10),
    "lenet5": (images("mnist", "lenet5"), 10, 17, 12),
    "resnet8": (images("cifar10", "resnet8_barone"), 25, 31, 4),
}


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles):
    row(*titles)
    row(*["---"] * len(titles))


def explore(case, **options):
    inputs, population, generations, _ = CASES[case]
    return axcgen.explore(**inputs, **{"population": population, "generations": generations} | options)


def front_of(run):
    return np.array([(point["cost"], point["loss"]) for point in run.front if not point["exact"]])


def search(cases):
    titles = ["Case", "Rows", "Scored by an estimate", "With confirmation", "In the paper"]
    titles += [
        "Estimate's error, mean and worst",
        "Ranked, s",
        "Full, s",
        "C(ranked, full)",
        "C(full, ranked)",
    ]
    header(*titles)
    for case in cases:
        with mock.patch("axcgen.forests.task.yosys_measure", return_value=None):
            ranked, full = (explore(case, method="paper", estimator=name) for name in ("ranked", "full"))
        figures, (estimated, loss, rows) = ranked.summary["search"], ranked.trace.T
        confirmed = rows == figures["rows"]
        errors, a, b = np.abs(estimated - loss)[confirmed], front_of(ranked), front_of(full)
        row(
            case,
            f"{figures['rows']:,}",
            f"1 in {figures['rows'] / rows[~confirmed].mean():.1f}",
            f"1 in {figures['rows'] / rows.mean():.1f}",
            f"1 in {CASES[case][3]}",
            f"{errors.mean():.2f}, {errors.max():.2f}",
            *(f"{run.summary['search']['seconds']:.2f}" for run in (ranked, full)),
            f"{coverage(a, b):.2f}",
            f"{coverage(b, a):.2f}",
        )


def commands(cases):
    header("Case", "Method", "Cost at loss:1", "Exact", "Cost model's rank correlation", "Seconds")
    for case in cases:
        for method, sizes in (("paper", {}), ("best", {"population": None, "generations": None})):
            started = time.time()
            run = explore(case, method=method, **sizes)
            costs = (cost_text(run.figures(point)) for point in ("loss:1", "exact"))
            correlation = run.summary["search"].get("cost_rank_correlation")
            row(
                case,
                method,
                *costs,
                f"{correlation:.3f}" if correlation else "",
                f"{time.time() - started:.0f}",
            )


if __name__ == "__main__":
    tables = {"search": search, "commands": commands}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=tables, default="search")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES)[:4])
    arguments = parser.parse_args()
    # An empty cache, so that each run waits for Yosys as a user's would.
    with tempfile.TemporaryDirectory() as os.environ["AXCGEN_CACHE"]:
        tables[arguments.table](arguments.cases)
