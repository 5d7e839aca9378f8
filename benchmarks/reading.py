"""Times importing 500-tree models, and reading a large CSV file beside Polars."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import polars as pl
import skops.io
import xgboost
from sklearn.ensemble import RandomForestClassifier

from axcgen.data.reading import load_samples
from axcgen.models import load_model
from axcgen.options import ModelOptions

FEATURES = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--depth", type=int, default=8)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter

    def seconds(work: Callable[..., Any], *arguments: Any) -> float:
        """The better of two runs, so that neither importing a module nor a cold disk counts."""
        times = []
        for _ in range(2):
            start = clock()
            work(*arguments)
            times.append(clock() - start)
        return min(times)

    with tempfile.TemporaryDirectory() as name:
        print("| Model | Leaves | Import (s) |\n|---|---|---|")
        for title, source in models(Path(name), options.trees, options.depth):
            leaves = load_model(source, ModelOptions()).describe()["leaves"]  # type: ignore[attr-defined]
            print(f"| {title} | {leaves:,} | {seconds(load_model, source, ModelOptions()):.2f} |")

        path = Path(name) / "table.csv"
        random = np.random.default_rng(0)
        frame = pl.DataFrame({f"c{at}": random.normal(size=options.rows) for at in range(options.columns)})
        frame.with_columns(label=random.choice(["a", "b", "c"], options.rows)).write_csv(
            path, float_precision=5
        )
        del frame
        print(f"\n| {options.rows:,} rows x {options.columns} columns of CSV | Seconds |\n|---|---|")
        print(f"| polars.read_csv | {seconds(pl.read_csv, path):.2f} |")
        print(f"| axcgen, to an array and class indices | {seconds(load_samples, path):.2f} |")


def models(folder: Path, trees: int, depth: int) -> Iterator[tuple[str, Any]]:
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, FEATURES))
    y = np.digitize(X[:, :5].sum(axis=1) + random.normal(size=len(X)), [-2, -0.6, 0.6, 2])
    forest = RandomForestClassifier(trees, max_depth=depth, random_state=0).fit(X, y)
    yield "scikit-learn forest, fitted", forest
    skops.io.dump(forest, folder / "forest.skops")
    yield "The same, .skops", folder / "forest.skops"
    (folder / "forest.pmml").write_text(pmml_of(forest))
    yield "The same, PMML", folder / "forest.pmml"
    boosted = xgboost.XGBClassifier(n_estimators=trees // 5, max_depth=depth, learning_rate=0.05).fit(X, y)
    for suffix in (".json", ".ubj"):
        boosted.save_model(folder / f"boosted{suffix}")
        yield f"XGBoost, {suffix}", folder / f"boosted{suffix}"
    light = lightgbm.LGBMClassifier(n_estimators=trees // 5, num_leaves=63, verbose=-1).fit(X, y)
    light.booster_.save_model(folder / "light.txt")
    yield "LightGBM, .txt", folder / "light.txt"


def pmml_of(forest: Any) -> str:
    """As KNIME writes a forest: a score and a distribution in every node."""

    def node(tree: Any, at: int, predicate: str) -> str:
        shares = tree.value[at, 0]
        parts = [f'<ScoreDistribution value="{c}" recordCount="{n:.3f}"/>' for c, n in enumerate(shares)]
        for child, operator in (
            (tree.children_left[at], "lessOrEqual"),
            (tree.children_right[at], "greaterThan"),
        ):
            if child >= 0:
                test = f'field="x{tree.feature[at]}" operator="{operator}" value="{tree.threshold[at]}"'
                parts.append(node(tree, child, f"<SimplePredicate {test}/>"))
        return f'<Node score="{shares.argmax()}">{predicate}{"".join(parts)}</Node>'

    fields = "".join(
        f'<DataField name="x{at}" optype="continuous" dataType="double"/>' for at in range(FEATURES)
    )
    inputs = "".join(f'<MiningField name="x{at}"/>' for at in range(FEATURES))
    schema = f'<MiningSchema><MiningField name="y" usageType="target"/>{inputs}</MiningSchema>'
    segments = "".join(
        '<Segment><True/><TreeModel functionName="classification" missingValueStrategy="lastPrediction">'
        f"{schema}{node(member.tree_, 0, '<True/>')}</TreeModel></Segment>"
        for member in forest.estimators_
    )
    return (
        f'<PMML version="4.2"><DataDictionary>{fields}<DataField name="y" optype="categorical" '
        f'dataType="string"/></DataDictionary><MiningModel functionName="classification">{schema}'
        f'<Segmentation multipleModelMethod="majorityVote">{segments}</Segmentation></MiningModel></PMML>'
    )


if __name__ == "__main__":
    main()
