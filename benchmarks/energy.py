"""Multiplier energy within 1 point of held-out loss: the default method beside the paper's.

DATA is the first 5,000 test images, and the loss is measured on the other 5,000. `--table estimators`
compares the default estimator with scoring on all rows, and `--table sizes` times the paper's own cases.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from pymoo.indicators.hv import HV

import axcgen
from axcgen.multipliers.catalog import find_multiplier, multiplier_set

DATA = Path(__file__).parents[2] / "shared" / "data"
IMAGENET = {"scale": "1/58.395,1/57.12,1/57.375", "offset": "-2.118,-2.036,-1.804"}
# The file, its images, how they are scaled, and the energy to reach.
MODELS = {
    "lenet5": ("tflite/lenet5.tflite", "mnist", {"scale": "1/255"}, 0.10),
    "resnet8": ("tflite/resnet8.tflite", "cifar10", {}, 0.18),
    "resnet8_barone": ("tflite/resnet8_barone.tflite", "cifar10", {"scale": "1/255"}, 0.18),
    "resnet20": ("onnx/resnet20.onnx", "cifar10", IMAGENET, 0.18),
    "resnet_large": ("tflite/resnet_large.tflite", "cifar10", {}, 0.18),
}
METHODS = {
    "best": ("Default", {}),
    "best13": ("Default, the paper's 13 multipliers", {"multipliers": "paper"}),
    "paper": ("The paper's method", {"method": "paper"}),
}
PAPER_SIZES = {"lenet5": (10, 17), "resnet8_barone": (25, 31)}
LEAST_MW_A_PRODUCT = 0.00325
MAX_LOSS = 5.0


def partial_products(multiplier):
    return sum(row.bit_count() for row in multiplier.source.rows)


PAPER = multiplier_set("paper")
PUBLISHED = dict(zip(PAPER.multipliers, PAPER.power, strict=True))
LINE = np.polyfit([partial_products(multiplier) for multiplier in PAPER.multipliers], PAPER.power, 1)


def table_3_energy(point):
    """The 13 cost what Table 3 says, and the rest what its line against partial products does."""
    spent = 0.0
    for layer in point["layers"]:
        multiplier = find_multiplier(layer["multiplier"])
        count = partial_products(multiplier)
        power = PUBLISHED.get(multiplier, max(np.polyval(LINE, count), LEAST_MW_A_PRODUCT * count))
        spent += layer["macs"] * power
    return spent / sum(layer["macs"] for layer in point["layers"]) / PAPER.exact_power


def explore(model, name, rows=5000, **options):
    """The run, and its seconds. The images after the first `rows` are held out, if there are any."""
    path, images, scaling, _ = MODELS[model]
    with np.load(DATA / "images" / f"{images}_test.npz") as file:
        x, y = file["x"], file["y"]
    held = slice(rows % len(y), None)
    output = arguments.keep and arguments.keep / f"{model}_{name}"
    started = time.time()
    run = axcgen.explore(
        x[:rows],
        y[:rows],
        model=DATA / path,
        test=(x[held], y[held]),
        output=output,
        jobs=arguments.jobs,
        **scaling,
        **options,
    )
    return run, time.time() - started


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles):
    row(*titles)
    row(*["---"] * len(titles))


def length():
    return {"generations": arguments.generations} if arguments.generations else {"budget": arguments.budget}


def energies():
    header(
        "Model",
        "Method",
        "Seed",
        "Energy",
        "Target",
        "axcgen's figure",
        "Held-out loss",
        "Designs",
        "Seconds",
    )
    fronts = {}
    for seed in arguments.seeds:
        for model in arguments.models:
            for method in arguments.methods:
                title, options = METHODS[method]
                run, seconds = explore(model, f"{method}_{seed}", seed=seed, **options, **length())
                point = run.figures("loss:1")
                row(
                    model,
                    title,
                    seed,
                    f"{table_3_energy(point):.3f}",
                    MODELS[model][3] if method == "best" else "",
                    f"{point['cost']:.3f}, {point['cost_source']}",
                    f"{point['heldout_loss']:.2f} ± {point['heldout_margin']:.2f}",
                    run.summary["search"]["candidates"],
                    f"{seconds:.0f}",
                )
                fronts.setdefault(model, {}).setdefault(method, []).append(run.front)
                if arguments.plot:
                    plot(fronts, arguments.plot)


def plot(fronts, path):
    figure = Figure(figsize=(max(2.6 * len(fronts), 6.5), 3.3), layout="constrained")
    panels = figure.subplots(1, len(fronts), sharey=True, squeeze=False)[0]
    lines = {}
    for axes, (model, methods) in zip(panels, fronts.items(), strict=True):
        axes.axhline(1, color="0.6", linestyle=":", linewidth=1)
        for method, seeds in methods.items():
            colour = f"C{list(METHODS).index(method)}"
            for front in seeds:
                energy, loss = zip(
                    *sorted((table_3_energy(p), p["heldout_loss"]) for p in front), strict=True
                )
                (lines[METHODS[method][0]],) = axes.plot(energy, loss, ".-", color=colour, linewidth=0.8)
        axes.set(title=model, xscale="log", xlim=(0.012, 1.15), ylim=(-3, 5.5))
        axes.set_xticks([0.02, 0.05, 0.1, 0.2, 0.5, 1], [".02", ".05", ".1", ".2", ".5", "1"])
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("held-out loss, points")
    figure.supxlabel("multiplier energy, relative to exact", fontsize="medium")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=3, frameon=False)
    with rc_context({"svg.hashsalt": "axcgen", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def hypervolume(run, loss):
    """Up to the exact design's energy and the greatest loss allowed. A gain counts as no loss."""
    points = np.array([(point["cost"], max(point[loss], 0)) for point in run.front])
    return HV(ref_point=np.array([1, MAX_LOSS]))(points)


def estimators():
    header(
        "Model",
        "Seed",
        "Designs",
        "Rows saved",
        "Hypervolume",
        "On held-out rows",
        "Seconds",
        "With all rows",
    )
    for model in arguments.models:
        for seed in arguments.seeds:
            (ranked, seconds), (full, full_seconds) = (
                explore(model, f"{name}_{seed}", seed=seed, estimator=name, generations=arguments.generations)
                for name in ("ranked", "full")
            )
            search = ranked.summary["search"]
            row(
                model,
                seed,
                search["candidates"],
                f"{search['rows'] / search['rows_per_candidate']:.1f}x",
                *(f"{hypervolume(ranked, k) / hypervolume(full, k):.1%}" for k in ("loss", "heldout_loss")),
                f"{seconds:.0f}",
                f"{full_seconds:.0f}",
            )


def sizes():
    header("Model", "Population x generations", "Rows saved by Algorithm 2", "Seconds")
    for model in PAPER_SIZES.keys() & set(arguments.models):
        population, generations = PAPER_SIZES[model]
        run, seconds = explore(
            model, "size", 10_000, method="paper", population=population, generations=generations
        )
        search = run.summary["search"]
        saved = search["rows"] / search["rows_per_candidate"]
        row(model, f"{population} x {generations}", f"{saved:.1f}x", f"{seconds:.0f}")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (energies, estimators, sizes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=tables, default="energies")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["lenet5"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--budget", type=float, default=30, help="seconds for each run")
    parser.add_argument("--generations", type=int, help="in place of a budget, so that no clock counts")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--plot", type=Path, help="an SVG file to draw the fronts in")
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs in, and to resume them from")
    arguments = parser.parse_args()
    tables[arguments.table]()
