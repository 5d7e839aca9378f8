"""The size contest: the smallest point of a front that reaches an accuracy floor on rows that axcgen never
sees, in LUTs of the bare core under one fixed Yosys flow. The paper's method is run beside the default.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier

import axcgen

SHARED = Path(__file__).parents[2] / "shared"
sys.path.insert(0, str(SHARED / "tools"))
from contest_luts import count_luts  # noqa: E402
from contest_split import split  # noqa: E402

# Trees, the floor, and TreeLUT's LUTs there. MNIST's are from its paper: Vivado, 60,000 training images.
KNOWN = {
    "spambase": (20, 94.6, 229),
    "drybean": (13, 91.1, 200),
    "avila": (5, 95.4, 2411),
    "mnist": (20, 96.6, 4500),
}
TITLES = {"best": "axcgen", "paper": "The paper's method"}
# The contest's flow takes minutes for more; such a point shows the front's own count.
MOST_LUTS_TO_RECOUNT = 1500


def parts_of(name):
    """A name is one of `KNOWN`, a table of scikit-learn's, or a CSV file with a `class` column."""
    if name == "mnist":
        images = [np.load(path) for path in sorted((SHARED / "data" / "images").glob("mnist_*.npz"))]
        x, y = (np.concatenate([file[key] for file in images]) for key in "xy")
        return split(pd.DataFrame(x.reshape(len(x), -1)).add_prefix("p").assign(**{"class": y}))
    if hasattr(datasets, f"load_{name}"):
        table = getattr(datasets, f"load_{name}")(as_frame=True).frame
        return split(table.rename(columns={"target": "class"}))
    return split(pd.read_csv(SHARED / "data" / "tabular" / f"{name}.csv" if name in KNOWN else name))


def compete(parts, trees, floor, method, seed, folder):
    for name, part in parts.items():
        part.to_csv(folder / f"{name}.csv", index=False)
    command = [sys.executable, "-m", "axcgen", "explore", "train.csv", "--test", "check.csv", "-o", "run"]
    options = {"trees": trees, "budget": arguments.budget, "method": method, "seed": seed}
    started = time.time()
    subprocess.run(
        command + [f"--{name}={value}" for name, value in options.items()],
        cwd=folder,
        env=os.environ | {"AXCGEN_CACHE": str(folder / "cache")},
        check=True,
        capture_output=True,
    )
    seconds, run, test = time.time() - started, axcgen.open_run(folder / "run"), parts["test"]
    front = [
        (
            point["cost"],
            100 * float(np.mean(run.point(point["id"]).predict(test) == test["class"].to_numpy())),
        )
        for point in run.front
    ]
    result = {"seconds": seconds, "front": front, "luts": None}
    for point, (cost, accuracy) in zip(run.front, front, strict=True):
        if accuracy >= floor:
            if cost <= MOST_LUTS_TO_RECOUNT:
                run.point(point["id"]).verilog(folder / "rtl", bare=True)
                cost = count_luts("axc", [folder / "rtl" / "axc.v"])
            return result | {"luts": cost, "accuracy": accuracy, "depth": point["logic_depth"]}
    return result


def plot(results, path):
    names = list(dict.fromkeys(result["set"] for result in results))
    figure = Figure(figsize=(3 * len(names), 3.2), layout="constrained")
    marks = {}
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        own = [result for result in results if result["set"] == name]
        floor = own[0]["floor"]
        marks["Floor"] = axes.axhline(floor, color="0.6", linestyle=":", linewidth=1)
        for result in own:
            style = {"color": f"C{list(TITLES).index(result['method'])}", "linewidth": 0.8, "markersize": 4}
            (marks[TITLES[result["method"]]],) = axes.plot(*zip(*result["front"], strict=True), ".-", **style)
        if name in KNOWN:
            (marks["TreeLUT"],) = axes.plot(KNOWN[name][2], floor, "kx")
        axes.set(title=name, xscale="log", xlabel="LUTs")
        axes.set_ylim(bottom=floor - 3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("test accuracy, %")
    figure.legend(marks.values(), marks, loc="outside upper center", ncols=4, frameon=False)
    with rc_context({"svg.hashsalt": "axcgen", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def main():
    print("| Set | Floor | Method | Seed | LUTs | Test accuracy | Depth | TreeLUT | Seconds |")
    print("|---" * 9 + "|")
    results = (
        json.loads(arguments.results.read_text()) if arguments.results and arguments.results.exists() else []
    )
    for name in arguments.sets:
        parts = parts_of(name)
        trees, floor, rival = KNOWN.get(name, (20, None, ""))
        if floor is None:
            train, test = (
                (part.drop(columns="class"), part["class"]) for part in (parts["train"], parts["test"])
            )
            floor = 100 * RandomForestClassifier(trees, random_state=0).fit(*train).score(*test) - 1
        for method in arguments.methods:
            for seed in arguments.seeds:
                with tempfile.TemporaryDirectory() as folder:
                    result = compete(parts, trees, floor, method, seed, Path(folder))
                results.append(result | {"set": Path(name).stem, "floor": floor, "method": method})
                if result["luts"] is None:
                    cost, accuracy = max(result["front"], key=lambda point: point[1])
                    score = f"floor not reached | {accuracy:.2f} at {cost:,} LUTs | "
                else:
                    score = f"{result['luts']:,} | {result['accuracy']:.2f} | {result['depth']}"
                cells = (
                    Path(name).stem,
                    f"{floor:.1f}",
                    method,
                    seed,
                    score,
                    rival,
                    f"{result['seconds']:.0f}",
                )
                print("|", " | ".join(map(str, cells)), "|", flush=True)
                if arguments.results:
                    arguments.results.write_text(json.dumps(results))
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="*", default=list(KNOWN)[:3], help=parts_of.__doc__)
    parser.add_argument("--methods", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--budget", type=float, default=300, help="seconds for each run")
    parser.add_argument("--plot", type=Path, help="an SVG file to draw the fronts in")
    parser.add_argument("--results", type=Path, help="a JSON file to add to, so that one plot has many calls")
    arguments = parser.parse_args()
    main()
