"""The comparison of Barbareschi and Barone: their method with ranked rows, against scoring on all rows.

Each case has the paper's population and generations. With `--default`, the default method runs too.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import axcgen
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


def explore(case, **options):
    """The run, and its seconds."""
    inputs, population, generations, _ = CASES[case]
    started = time.time()
    run = axcgen.explore(**inputs, **{"population": population, "generations": generations} | options)
    return run, time.time() - started


def front_of(run):
    return np.array([(point["cost"], point["loss"]) for point in run.front if not point["exact"]])


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES)[:4], help=f"any of {', '.join(CASES)}")
    parser.add_argument("--ranked-only", action="store_true", help="leave out the runs on all rows")
    parser.add_argument("--default", action="store_true")
    arguments = parser.parse_args()
    titles = ["Case", "Rows scored", "Saving", "In the paper", "Estimate's error, mean and worst"]
    titles += ["Search, s", "Whole command, s", "Cost at loss:1", "Search on all rows, s"]
    titles += ["C(ranked, full)", "C(full, ranked)", "Default: cost at loss:1", "Default: whole command, s"]
    row(*titles)
    row(*["---"] * len(titles))
    for case in arguments.cases:
        ranked, seconds = explore(case, method="paper")
        search = ranked.summary["search"]
        estimated, loss, _ = ranked.trace[ranked.trace[:, 2] == search["rows"]].T
        errors = np.abs(estimated - loss)
        cells = [case, f"{search['rows_per_candidate']:,.0f} of {search['rows']:,}"]
        cells += [f"{search['rows'] / search['rows_per_candidate']:.1f}x", f"{CASES[case][3]}x"]
        cells += [f"{errors.mean():.2f}, {errors.max():.2f}", f"{search['seconds']:.2f}", f"{seconds:.0f}"]
        cells += [f"{ranked.figures('loss:1')['cost']:.5g}", "", "", ""]
        if not arguments.ranked_only:
            full, _ = explore(case, method="paper", estimator="full")
            a, b = front_of(ranked), front_of(full)
            cells[-3:] = [
                f"{full.summary['search']['seconds']:.2f}",
                f"{coverage(a, b):.2f}",
                f"{coverage(b, a):.2f}",
            ]
        if arguments.default:
            best, seconds = explore(case, population=None, generations=None)
            cells += [f"{best.figures('loss:1')['cost']:.5g}", f"{seconds:.0f}"]
        row(*cells)


if __name__ == "__main__":
    # An empty cache, so that the first run of each case waits for Yosys as a user would.
    with tempfile.TemporaryDirectory() as os.environ["AXCGEN_CACHE"]:
        main()
