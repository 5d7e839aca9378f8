"""A finished search: its front and the designs on it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from axcgen.errors import InputError
from axcgen.files import write_atomically
from axcgen.search.folder import RunFolder

if TYPE_CHECKING:
    import numpy as np

    from axcgen.design import Design
    from axcgen.point import Point
    from axcgen.report.comparison import Comparison


class Run:
    """Comes from `explore` or `open_run`."""

    def __init__(
        self, record: dict[str, Any], read_part: Callable[[str], bytes], folder: RunFolder | None
    ) -> None:
        self._record, self._read_part, self._folder = record, read_part, folder

    def __repr__(self) -> str:
        return f"<Run: a {self.summary['kind']}'s front of {len(self.front)} points>"

    def _repr_html_(self) -> str:
        from axcgen.report.pages import run_cell

        return run_cell(self)

    @property
    def folder(self) -> Path | None:
        """None for a run that lives in memory."""
        return None if self._folder is None else self._folder.path

    @property
    def defaults(self) -> dict[str, Any]:
        """The "target", "liberty" and "label" that `explore` was given, if any."""
        return self._record["defaults"]

    @property
    def summary(self) -> dict[str, Any]:
        """What `axcgen front --json` prints."""
        return self._record["front"]

    @property
    def front(self) -> list[dict[str, Any]]:
        """Each point's figures, cheapest first; the exact design is last."""
        return self.summary["points"]

    def figures(self, point: str = "loss:1") -> dict[str, Any]:
        """The entry of `front` for an id, "exact" or "loss:N".

        "loss:N" walks from dear to cheap and stops before the first point that loses more than N
        percentage points on the held-out rows, so that a lucky point further down can't be picked.
        """
        by_id = {figures["id"]: figures for figures in self.front}
        if point in by_id:
            return by_id[point]
        try:
            allowed = float(point.removeprefix("loss:")) if point.startswith("loss:") else -1.0
        except (ValueError, AttributeError):
            allowed = -1.0
        if not allowed >= 0:
            raise InputError(f"unknown point {point!r}; give loss:N or one of {', '.join(by_id)}")
        chosen = by_id["exact"]
        for figures in reversed(self.front):
            if figures["heldout_loss"] > allowed + 1e-9:
                break
            chosen = figures
        return chosen

    def point(self, point: str = "loss:1") -> Point:
        """The design that `figures` picks, to predict with, generate, synthesise or simulate."""
        from axcgen.point import Point

        figures = self.figures(point)
        return Point(self.design(point), figures, self.stimulus, self.defaults)

    def design(self, point: str = "loss:1") -> Design:
        return self._load(self.figures(point)["id"])

    @cached_property
    def stimulus(self) -> np.ndarray:
        """The codes of a few search rows."""
        return self._load("stimulus")

    @cached_property
    def evidence(self) -> dict[str, Any]:
        """What the report draws on: the points' held-out "answers" and "scores", and the like."""
        return self._load("evidence")

    @cached_property
    def trace(self) -> np.ndarray:
        """A row for each design scored: its estimated loss, its loss as last known, and the rows scored."""
        return self._load("trace")

    def report(self, file: str | Path | None = None, *, plots: str | Path | None = None) -> Path:
        """Writes the HTML page, by default into the run's folder; and with `plots`, a folder of SVG files."""
        from axcgen.report.pages import write_report

        path = Path(file or Path(self.folder or "", "report.html"))
        write_report(self, path, plots)
        return path

    def to_csv(self, file: str | Path | None = None) -> str:
        """The front as CSV text, which is also written to `file` if there is one."""
        from axcgen.report.spreadsheet import front_csv

        text = front_csv(self.front)
        if file is not None:
            write_atomically(Path(file), text)
        return text

    def compare(self, *others: Run | str | Path) -> Comparison:
        """This front beside those of other runs or run folders."""
        from axcgen.report.comparison import compare

        return compare([self, *others])

    def annotate(self, point: str, **figures: Any) -> None:
        """Adds figures, such as a board's, to a point's entry; in the run's folder too if it has one."""
        entry = self.figures(point)
        self._change(lambda run: run.figures(entry["id"]).update(figures))

    def discard(self, point: str) -> None:
        """Takes a point, such as one too large for a board, off the front."""
        if (entry := self.figures(point))["exact"]:
            raise InputError("a front keeps its exact design")
        self._change(lambda run: run.front.remove(run.figures(entry["id"])))

    def _change(self, change: Callable[[Run], None]) -> None:
        change(self)
        if self._folder is not None:
            with self._folder.locked():
                stored = open_run(self._folder.path)
                if stored._record["parts"] != self._record["parts"]:
                    raise InputError(f"{self._folder.path} now holds another run")
                change(stored)
                self._folder.write_record(stored._record)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Writes the run folder. One that holds another run is kept unless `overwrite`."""
        parts = {name: self._read_part(name) for name in self._record["parts"]}
        destination = RunFolder(Path(folder))
        with destination.claimed(self._record["request"], overwrite) as existing:
            if existing is not None and "front" in existing and existing["front"] != self.summary:
                raise InputError(f"{folder} holds another run; choose another folder, or pass overwrite=True")
            destination.write(self._record, parts)

    def _load(self, part: str) -> Any:
        from axcgen import storage

        if part not in self._record["parts"]:
            raise InputError(f"the run is damaged: its {part} is missing; explore again with --overwrite")
        content = self._read_part(part)
        try:
            return storage.loads(content)
        except Exception as error:
            raise InputError(
                f"the run is damaged, or from a newer axcgen: {part} can't be read ({error})"
            ) from error


def open_run(folder: str | Path) -> Run:
    source = RunFolder(Path(folder))
    record = source.read_record()
    if "front" not in record:
        raise InputError(f"{folder}: the run is unfinished; repeat its explore command to resume it")
    return Run(record, lambda name: source.read_part(name, record["parts"][name]), source)
