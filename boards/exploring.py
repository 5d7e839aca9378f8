"""`explore --board`: fitting the device limits the search, and the front is placed and measured."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from axcgen.boards.bitstream import Build, MissedTiming, build, require_programmer
from axcgen.boards.description import Board, load_board
from axcgen.boards.link import open_link
from axcgen.boards.protocol import DEFAULT_BAUD
from axcgen.boards.refusal import BRIDGE_LUTS, SITES_PER_LUT6, TooLarge, check_luts
from axcgen.boards.session import SIMULATED_PORT, Connection, measure
from axcgen.sim.runner import require_simulator
from joblib import Parallel, delayed

from axcgen.design import Design
from axcgen.eda.process import scratch_folder
from axcgen.errors import InputError, ToolError, ToolTimeout
from axcgen.options import CircuitOptions, ExploreOptions, core_count
from axcgen.run import Run
from axcgen.search.task import Task

# A programmer that takes over the USB adapter makes its serial port vanish for a moment.
_PORT_RETURN_SECONDS = 10
_messages = logging.getLogger("axcgen")


class BoardLoop:
    """Checks the board, port and programmer at once, so that no search is wasted."""

    def __init__(self, options: ExploreOptions, started: float) -> None:
        if options.board is None:
            raise InputError("--port needs --board, to build each point for")
        self._board, self._options = load_board(options.board), options
        self._end = math.inf if options.budget is None else started + options.budget
        if options.port == SIMULATED_PORT:
            require_simulator(None)
        elif options.port is not None:
            with open_link(options.port, DEFAULT_BAUD):
                require_programmer(self._board)

    def around(
        self, search: Callable[[Callable[[], Task], ExploreOptions], Run], task: Callable[[], Task]
    ) -> Run:
        """Runs the search, with half of any budget, and then builds its front."""
        budget = self._options.budget
        run = search(
            lambda: self._constrained(task()), replace(self._options, budget=budget and max(budget / 2, 1))
        )
        self._finish(run, task)
        return run

    def _constrained(self, task: Task) -> Task:
        """Where cost is not LUTs, only placing tells what fits."""
        if task.pricing.objective != "luts":
            return task
        sites = max(self._board.capacity["luts"] - BRIDGE_LUTS, 1)
        counts_lut6 = self._options.target in (None, "lut6", "xc7")
        return replace(task, max_cost=sites / (SITES_PER_LUT6[self._board.target] if counts_lut6 else 1))

    def _finish(self, run: Run, task: Callable[[], Task]) -> None:
        """Each point's figures are stored as they come, so the same command takes up the rest."""
        for point, outcome in self._builds(run):
            if isinstance(outcome, Build):
                run.annotate(point, **_placement(outcome.figures), fits_board=True)
                if self._options.port is not None:
                    self._measure(run, point, outcome, task())
            elif "shortage" not in outcome:
                run.annotate(point, **_placement(outcome), fits_board=False)
                _messages.info(f"Point {point} misses timing, at {outcome['fmax_mhz']:.1f} MHz.")
            else:
                _messages.info(f"Point {point} needs {outcome['shortage']}.")
                if point == "exact":
                    run.annotate(point, fits_board=False)
                else:
                    run.discard(point)
        if all(point.get("fits_board") is False for point in run.front):
            _messages.warning(f"No point fits {self._board.name}; try a larger --max-loss or another board.")
        if left := self._unfinished(run):
            _messages.info(
                f"The budget ended before {len(left)} points were done; the same command goes on with them."
            )

    def _unfinished(self, run: Run) -> list[str]:
        """The default point first, then the cheapest."""
        default = run.figures()
        return [
            point["id"]
            for point in sorted(run.front, key=lambda point: point is not default)
            if "fits_board" not in point or (point["fits_board"] and self._needs_measuring(point))
        ]

    def _needs_measuring(self, point: dict[str, Any]) -> bool:
        """A real board's figures replace a simulated one's."""
        port = self._options.port
        simulated = point.get("board_simulated")
        return port is not None and (simulated is None or (simulated and port != SIMULATED_PORT))

    def _builds(self, run: Run) -> Iterator[tuple[str, Build | dict[str, Any]]]:
        points = self._unfinished(run)
        if run.summary["objective"] == "luts" and "exact" in points:
            try:
                check_luts(self._board, run.figures("exact")["cost"])
            except TooLarge as error:
                points.remove("exact")
                yield "exact", {"shortage": f"about {self._board.shortage(error.used)}"}
        if not points:
            return
        _messages.info(f"Building {len(points)} points for {self._board.name}.")
        jobs = [delayed(_try_build)(run.point(point).design, self._board, self._end) for point in points]
        # nextpnr takes a gigabyte or two for a large design.
        workers = min(core_count(self._options.jobs), len(points), 4)
        for point, outcome in zip(
            points, Parallel(workers, return_as="generator", batch_size=1)(jobs), strict=True
        ):
            if outcome is not None:
                yield point, outcome

    def _measure(self, run: Run, point: str, built: Build, task: Task) -> None:
        port = str(self._options.port)
        if time.time() > self._end:
            return
        if port != SIMULATED_PORT:
            with scratch_folder() as folder:
                built.write(folder)
                built.program(folder)
            give_up = time.monotonic() + _PORT_RETURN_SECONDS
            while not Path(port).exists() and time.monotonic() < give_up:
                time.sleep(0.1)
        design = run.point(point).design
        options = CircuitOptions(pipeline=built.figures.get("pipeline"), macs=built.figures.get("macs"))
        connection = Connection(port=port, board=str(self._options.board))
        figures = measure(design, task.heldout.codes, task.heldout.labels, options, connection).figures
        if "problem" in figures:
            raise ToolError(f"point {point}: {figures['problem']}; the figures so far are kept")
        kept = {
            f"board_{key}": figures[key] for key in ("accuracy", "rows", "rows_per_second") if key in figures
        }
        run.annotate(point, **kept, board_simulated=port == SIMULATED_PORT)


def _try_build(design: Design, board: Board, end: float) -> Build | dict[str, Any] | None:
    """A build, the figures of one that missed timing, its "shortage", or None if time ran out."""
    if time.time() > end:
        return None
    try:
        return build(design, board, CircuitOptions(), timeout=None if math.isinf(end) else end - time.time())
    except TooLarge as error:
        return {"shortage": board.shortage(error.used)}
    except MissedTiming as error:
        return error.figures
    except ToolTimeout:
        return None


def _placement(figures: dict[str, Any]) -> dict[str, Any]:
    """A Vivado project has not been placed."""
    if "fmax_mhz" not in figures:
        return {"board": figures["board"]}
    sizes = {f"placed_{key}": figures[key] for key in ("luts", "flip_flops", "brams", "dsps")}
    return {"board": figures["board"], **sizes, "fmax_mhz": figures["fmax_mhz"]}
