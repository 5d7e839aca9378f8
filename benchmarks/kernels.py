"""Error and time of the three kernel analyses beside the paper's figures, and the search's LUTs."""

import argparse
import time
from pathlib import Path

import numpy as np

import axcgen
from axcgen.kernels.analysis import sweep
from axcgen.kernels.analysis.question import DEFAULT_SAMPLES
from axcgen.kernels.loading import read
from axcgen.report.wording import cost_text

EXAMPLES = Path(__file__).parent.parent / "examples" / "kernels"
# The example, the largest alpha, and for k = 1 the paper's largest mean error of a class in points
# (Table 10) and its seconds for simulation and for the network (Table 11).
CASES = [
    ("sums", 2**6, 0.50, 4.79, 0.003),
    ("matrix2_8bit", 2**8, 1.54, 30.2, 0.025),
    ("matrix2_16bit", 2**16, 1.24, 31.7, 1.57),
    ("matrix4_8bit", 2**8, 0.63, 54.8, 0.023),
    ("matrix4_16bit", 2**16, 0.14, 56.3, 4.13),
    ("dct", 2**4, 0.93, 130.7, 0.37),
    ("box_blur", 2**4, 0.39, 101.6, 0.046),
    ("image_blending", 2**4, 0.11, 120.1, 0.017),
]
SEARCHES = [
    ("sums", 64),
    ("matrix2_8bit", 256),
    ("dct", 4),
    ("pixel_blending", 4),
    ("polar", 16),
]
SLOW_SEARCHES = [("matrix2_16bit", 65536)]


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def classes(analyses):
    """Alphas x classes, each the mean over the outputs."""
    return np.array([each.mean_classes for each in analyses])


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles):
    print_row(*titles)
    print("|" + "---|" * len(titles))


def analysis_table(drop):
    errors = ("best, largest error", "paper, largest error", "paper, mean error", "Published mean error")
    times = ("Trace s", "best s", "paper s", "simulate s", "simulate / best")
    print_header("Case", *errors, *times, "Published simulation s", "Published network s")
    for method in ("best", "paper"):  # start-up: imports and compiled code
        sweep(EXAMPLES / "matrix2_16bit.py", [1], [1], method=method)
    for name, largest, published_error, *published_times in CASES:
        kernel, tracing = timed(read, EXAMPLES / f"{name}.py")
        asked = kernel, [drop], [1 << power for power in range(largest.bit_length())]
        best, best_seconds = timed(sweep, *asked)
        paper, paper_seconds = timed(sweep, *asked, method="paper")
        # Like outputs pool their samples, so that the reference is 4 times as tight as the default method.
        samples = 16 * DEFAULT_SAMPLES // len(kernel.trace.graph.outputs)
        plain, plain_seconds = timed(sweep, *asked, method="simulate", samples=samples, seed=1)
        # To know each output within 0.1 point, sampling needs this many runs of the kernel.
        plain_seconds *= DEFAULT_SAMPLES / samples
        best_gaps, paper_gaps = (100 * np.abs(classes(each) - classes(plain)) for each in (best, paper))
        basis = "exact" if all(each.exact for each in best[0].distinct) else "sampled"
        print_row(
            name,
            f"{best_gaps.max():.3f} ({basis})",
            *(f"{error:.2f}" for error in (paper_gaps.max(), paper_gaps.mean(0).max(), published_error)),
            *(f"{seconds:.3f}" for seconds in (tracing, best_seconds, paper_seconds, plain_seconds)),
            f"{plain_seconds / (tracing + best_seconds):,.0f}",
            *published_times,
        )
    print(
        "\nErrors are gaps to simulation, in points: the largest over classes and alphas, or the worst "
        f"class's mean over alphas. The time of simulate is scaled to {DEFAULT_SAMPLES:,} samples, and the "
        "ratio counts tracing against best."
    )


def search_table(searches, generations):
    print_header(
        "Kernel", "alpha", "Exact LUTs", "Best uniform k", "Its LUTs", "LUTs at loss:1", "Loss", "Ratio"
    )
    for name, alpha in searches:
        run = axcgen.explore(
            model=EXAMPLES / f"{name}.py", alpha=alpha, generations=generations, max_loss=1.5
        )
        facts, point = run.summary["facts"], run.figures("loss:1")
        uniform = facts["best uniform k, luts"]
        print_row(
            name,
            alpha,
            cost_text(run.figures("exact")),
            facts["best uniform k at loss:1"],
            f"{uniform:,}",
            cost_text(point),
            f"{point['heldout_loss']:.2f}",
            f"{point['cost'] / uniform:.2f}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("analysis", "search"), nargs="?", default="analysis")
    parser.add_argument("--drop", type=int, default=1, help="k; the published errors are for 1")
    parser.add_argument("--generations", type=int, default=20)
    parser.add_argument("--slow", action="store_true", help="also search the 16-bit matrix product")
    arguments = parser.parse_args()
    if arguments.table == "analysis":
        analysis_table(arguments.drop)
    else:
        search_table(SEARCHES + SLOW_SEARCHES * arguments.slow, arguments.generations)
