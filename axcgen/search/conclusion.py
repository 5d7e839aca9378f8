"""Turns a finished search into a front: chosen, measured, and only then shown the held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from axcgen.design import Design
from axcgen.options import core_count
from axcgen.progress import progress
from axcgen.search.fronts import choose_points, non_dominated, steadied
from axcgen.search.heldout import heldout_figures
from axcgen.search.loop import Search
from axcgen.search.ranking import impurity
from axcgen.search.task import Task
from axcgen.search.workers import Workers
from axcgen.storage import digest

# Without a budget, the front's measurements may be expected to take this long, all cores' time added up.
_MEASURING_SECONDS = 150.0
_MOST_IMPURITIES, _MOST_SCORED_ROWS, _MOST_SCORES = 4000, 500, 20_000
_WRITING_SECONDS = 0.5  # kept back from a budget, to store the run


@dataclass(frozen=True)
class Conclusion:
    points: list[dict[str, Any]]  # cheapest first, the exact design last
    designs: dict[str, Design]  # by id
    statistics: dict[str, Any]
    # For each design scored: its estimated loss, its loss as last known, and the rows scored.
    trace: np.ndarray
    evidence: dict[str, Any]


def conclude(search: Search) -> Conclusion:
    task, archive, costs = search.task, search.archive, search.costs
    candidates = archive.trusted()
    trusted = archive.entries[candidates]
    errors = [task.training_errors.get(archive.identities[index], np.nan) for index in candidates]
    outlook = steadied(trusted["steering"], np.array(errors))
    chosen = choose_points(trusted["cost"], outlook, trusted["loss"], costs.estimate(task.exact))
    indices = candidates[chosen].tolist()
    names = [*(archive.identities[index] for index in indices), "exact"]
    losses = np.append(trusted["loss"][chosen], 0.0)

    scorer, workers = task.scorer(task.heldout.codes), Workers(core_count(search.options.jobs))
    designs = [*workers.map(search.design, indices), task.exact]
    searched = designs
    if task.refit is not None:
        designs = task.refit(searched)
    answers = workers.map(lambda design: scorer.answers(design, 0, len(task.heldout)), designs)
    workers.close()
    # A refitted design is not the one that was measured under its name.
    names = [
        name if new is old else digest(new) for name, new, old in zip(names, designs, searched, strict=True)
    ]
    if costs.can_measure:
        _measure(search, dict(zip(names, designs, strict=True)))

    prices = np.array(
        [
            costs.measured.get(name, costs.estimate(design))
            for name, design in zip(names, designs, strict=True)
        ]
    )
    useful = np.flatnonzero((prices[:-1] < prices[-1]) & (prices[:-1] <= task.max_cost))
    kept = [*useful[non_dominated(prices[useful], losses[useful])].tolist(), len(names) - 1]
    points = []
    for place, at in enumerate(kept, 1):
        exact, measured = names[at] == "exact", names[at] in costs.measured
        point = {"id": "exact" if exact else f"p{place:02}", "exact": exact}
        point |= {"accuracy": float(search.estimator.exact_accuracy - losses[at]), "loss": float(losses[at])}
        point |= heldout_figures(answers[at], answers[-1], task.heldout.labels, search.options.metric)
        point["cost"] = round(prices[at]) if task.pricing.objective == "luts" else float(prices[at])
        point["cost_source"] = "yosys" if measured else task.pricing.source
        if designs[at] is not searched[at]:
            point["refitted"] = True
        points.append(point | designs[at].describe() | ({"heldout_margin": 0.0} if exact else {}))

    scored = archive.entries[: len(archive)]
    statistics = {
        "candidates": len(archive),
        "rows": len(task.search),
        "rows_per_candidate": float(scored["rows"].mean()),
        "seconds": search.seconds,
        "generations": search.generations,
        "heldout_rows": len(task.heldout),
    }
    if costs.can_measure:
        statistics |= {"yosys_seconds": costs.seconds, "yosys_runs": len(costs.measured)}
        if (correlation := costs.rank_correlation()) is not None:
            statistics["cost_rank_correlation"] = correlation
    trace = np.stack([scored["estimated_loss"], scored["loss"], scored["rows"]], axis=1).astype(np.float32)
    ids = {str(point["id"]): at for point, at in zip(points, kept, strict=True)}
    front = {name: designs[at] for name, at in ids.items()}
    evidence = _evidence(task, front, search.options.jobs) | {
        "answers": {name: answers[at] for name, at in ids.items()}
    }
    return Conclusion(points, front, statistics, trace, evidence)


def _evidence(task: Task, front: dict[str, Design], jobs: int | None) -> dict[str, Any]:
    """What a report draws on, since a run keeps none of the user's files."""
    outputs = len(task.exact.classes) or task.heldout.labels[0].size
    codes = task.heldout.codes[: min(_MOST_SCORED_ROWS, max(_MOST_SCORES // outputs, 1))]
    evidence: dict[str, Any] = {
        "scores": {name: design.scores(codes, jobs) for name, design in front.items()}
    }
    if task.likelihoods is not None:
        rows = slice(None, None, -(-len(task.search) // _MOST_IMPURITIES))
        evidence["impurity"] = impurity(task.likelihoods[rows]).astype(np.float32)
        evidence["correct"] = task.likelihoods[rows].argmax(axis=1) == task.search.labels[rows]
        evidence["labels"] = task.heldout.labels
    return evidence


def _measure(search: Search, designs: dict[str, Design]) -> None:
    costs, deadline = search.costs, search.deadline
    if deadline is None:
        seconds = np.cumsum([costs.typical_seconds(costs.estimate(design)) for design in designs.values()])
        designs = dict(list(designs.items())[: np.searchsorted(seconds, _MEASURING_SECONDS)])
    with progress("Measuring the front with Yosys") as report:
        costs.measure(designs, None if deadline is None else deadline - _WRITING_SECONDS, report)
