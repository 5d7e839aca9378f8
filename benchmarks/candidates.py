"""What one forest candidate costs (made, priced, scored on all rows, and bred by pymoo) beside one
scikit-learn `predict` on the same rows. One core each.
"""

import argparse
import time
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from axcgen.data.reading import load_samples
from axcgen.forests.task import prepare
from axcgen.models import load_model
from axcgen.options import ExploreOptions
from axcgen.search.journal import Journal
from axcgen.search.loop import Search
from axcgen.search.scoring import Scoring

TABLES = Path(__file__).parents[2] / "shared" / "data" / "tabular"


def cases():
    for name, trees, depth in (("drybean", 13, 10), ("avila", 5, None)):
        samples = load_samples(TABLES / f"{name}.csv")
        yield name, samples.values, samples.labels, trees, depth, 10_000
    for rows, trees in ((10_000, 20), (100_000, 20), (10_000, 100)):
        X, y = make_classification(rows + 20_000, 30, n_informative=12, n_classes=4, random_state=0)
        yield "synthetic", X, y, trees, 10, rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generations", type=int, default=30)
    generations = parser.parse_args().generations
    print("| Set | Trees | Rows | scikit-learn, ms | Emulator, ms | Paper's method, ms | Default, ms |")
    print("|---|---|---|---|---|---|---|")
    for name, X, y, trees, depth, rows in cases():
        order = np.random.default_rng(0).permutation(len(X))
        X, y = X[order], y[order]
        forest = RandomForestClassifier(trees, max_depth=depth, random_state=0).fit(X[rows:], y[rows:])
        data, train = load_samples(X[:rows], y[:rows]), load_samples(X[rows:], y[rows:])
        peer = best_of(forest.predict, X[:rows].astype(np.float32))
        times = []
        for method in ("paper", "best"):
            options = ExploreOptions(method=method, estimator="full", generations=generations, jobs=1)
            task = prepare(load_model(forest, options), data, train, train, options)
            task = replace(task, pricing=replace(task.pricing, measure=None))
            search = Search(task, options, Scoring(task, options), Journal(None), None)
            started = time.process_time()
            search.run(lambda share: None)
            times.append((time.process_time() - started) / len(search.archive))
        times.insert(0, best_of(task.exact.scores, task.search.codes, 1))
        cells = " | ".join(f"{1e3 * seconds:.3f} ({peer / seconds:.1f}x)" for seconds in times)
        print(f"| {name} | {trees} | {rows:,} | {1e3 * peer:.2f} | {cells} |", flush=True)


def best_of(function, *arguments):
    return min(timeit.repeat(lambda: function(*arguments), timer=time.process_time, number=1, repeat=5))


if __name__ == "__main__":
    main()
