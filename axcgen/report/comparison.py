"""Compares fronts by their cost and held-out accuracy."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from axcgen.errors import InputError
from axcgen.report.wording import accuracy_title, cost_text, cost_title
from axcgen.run import Run, open_run
from axcgen.search.fronts import coverage, non_dominated

# The hypervolume's corner lies this share of each range beyond the worst point, so that every point counts.
_MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Comparison:
    runs: dict[str, Run]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `axcgen compare --json` prints. `coverage[a][b]` is the share of b's points that a covers."""
        fronts = [_approximations(run) for run in self.runs.values()]
        entries = []
        for (name, run), volume in zip(self.runs.items(), hypervolumes(fronts), strict=True):
            entry = {"name": name, "points": len(run.front), "hypervolume": volume}
            entries.append(entry | {"loss:1": run.figures("loss:1")})
        return {
            "objective": next(iter(self.runs.values())).summary["objective"],
            "runs": entries,
            "coverage": [[coverage(a, b) for b in fronts] for a in fronts],
        }

    def table(self) -> tuple[list[str], list[list[str]]]:
        """A header, and a row of text for each run."""
        header = ["", "run", "points", f"{cost_title(next(iter(self.runs.values())))} at loss:1"]
        header += ["held-out %", "hypervolume", *(f"covers {at + 1}" for at in range(len(self.runs)))]
        rows = []
        for at, (entry, covered) in enumerate(
            zip(self.summary["runs"], self.summary["coverage"], strict=True)
        ):
            point = entry["loss:1"]
            row = [str(at + 1), entry["name"], str(entry["points"]), cost_text(point)]
            row += [f"{point['heldout_accuracy']:.2f}", f"{entry['hypervolume']:.3f}"]
            rows.append(row + ["" if other == at else f"{share:.0%}" for other, share in enumerate(covered)])
        return header, rows

    def save(self, file: str | Path) -> None:
        """Writes the overlaid fronts as .svg, or with the table as .html."""
        from axcgen.report import pages, plots

        suffix = Path(file).suffix.lower()
        if suffix not in (".html", ".htm", ".svg"):
            raise InputError(f"a comparison is saved as .html or .svg, not as {str(file)!r}")
        pages.write(
            file, plots.overlaid_fronts(self.runs) if suffix == ".svg" else pages.comparison_page(self)
        )

    def _repr_html_(self) -> str:
        from axcgen.report.pages import comparison_cell

        return comparison_cell(self)


NOTES = (
    "'covers' is the share of the other run's points that one of this run's equals or beats in both figures.",
    "Hypervolume is the share that a front dominates of the box around all the fronts, cost on a log scale.",
    "Both use held-out accuracy, and leave out the exact designs.",
)


def compare(runs: Sequence[Run | str | Path] | Mapping[str, Run | str | Path]) -> Comparison:
    """Takes two or more runs or run folders; as a dictionary, with the names to show."""
    if isinstance(runs, str | Path | Run) or len(runs) < 2:
        raise InputError("compare needs two or more runs")
    opened: dict[str, Run] = {}
    for at, (key, source) in enumerate(runs.items() if isinstance(runs, Mapping) else enumerate(runs), 1):
        run = source if isinstance(source, Run) else open_run(source)
        name = key if isinstance(key, str) else str(run.folder or f"run {at}")
        opened[f"{name} ({at})" if name in opened else name] = run
    _check_alike(opened)
    return Comparison(opened)


def hypervolumes(fronts: list[np.ndarray]) -> list[float]:
    """For fronts with rows of (cost, error): the share of the box around them all that each dominates."""
    everything = np.concatenate(fronts)
    least_cost = everything[everything[:, 0] > 0, 0].min(initial=everything[:, 0].max() or 1.0)
    logged = [np.stack([np.log(np.where(f[:, 0] > 0, f[:, 0], least_cost / 2)), f[:, 1]], 1) for f in fronts]
    low, extent = np.concatenate(logged).min(0), np.ptp(np.concatenate(logged), axis=0)
    volumes = []
    for front in logged:
        cost, error = ((front - low) / np.where(extent > 0, extent, 1) / (1 + _MARGIN)).T
        best = non_dominated(cost, error)
        volumes.append(float(np.diff(cost[best], append=1) @ (1 - error[best])))
    return volumes


def _approximations(run: Run) -> np.ndarray:
    """Two runs of one model share the exact design, which would count as covered both ways."""
    points = run.front[:-1] or run.front
    return np.array([(point["cost"], 100 - point["heldout_accuracy"]) for point in points], np.float64)


def _check_alike(runs: dict[str, Run]) -> None:
    def measures(run: Run) -> tuple[str, str]:
        objective = run.summary["objective"]
        return objective + f" on {run.defaults.get('target', 'lut6')}" * (
            objective == "luts"
        ), accuracy_title(run)

    def test(run: Run) -> tuple[object, ...]:
        rows, alpha = run.summary["search"]["heldout_rows"], run.summary.get("facts", {}).get("alpha")
        return rows, alpha, run.figures("exact")["heldout_accuracy"]

    (first_name, first), *others = runs.items()
    for name, run in others:
        for ours, theirs in zip(measures(first), measures(run), strict=True):
            if ours != theirs:
                raise InputError(
                    f"{first_name} measures {ours} and {name} {theirs}, so they can't be compared"
                )
        if test(run) != test(first):
            logging.getLogger("axcgen").warning(
                f"{first_name} and {name} differ in their exact design, held-out rows or alpha, "
                "so not every gap between them is the search's doing."
            )
