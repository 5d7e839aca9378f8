"""How much the learners may work: counted, so that a seed fixes the result, or timed, to keep a budget."""

import base64
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from axcgen import storage
from axcgen.options import ExploreOptions, core_count
from axcgen.search.journal import Journal

T = TypeVar("T")

# The learners count their work in nanoseconds of a typical core.
WORK_A_SECOND = 1e9
# Without a budget: a second for so many values of the rows, within these limits.
_VALUES_A_SECOND, _DEFAULT_SECONDS = 2500, (5.0, 25.0)
_FULL_EFFORT_GENERATIONS = 100
# Of a budget, Yosys and the search keep these seconds and this share of the rest, or at most a third.
_RESERVED_SECONDS, _RESERVED_SHARE = 30.0, 0.08
_REFITTING_SHARE, _SECONDS_FOR_REFITTING = 0.25, 30.0
_MOST_LANES = 16
_RECORDING = threading.Lock()


class Allowance:
    """The seconds of one thread."""

    def __init__(self, seconds: float, timed: bool, stop: threading.Event) -> None:
        self.seconds, self._timed, self._stop = max(seconds, 1e-3), timed, stop
        self._started, self._work = time.time(), 0.0

    @property
    def used(self) -> float:
        """From 0 to 1 or a little more."""
        return (time.time() - self._started if self._timed else self._work / WORK_A_SECOND) / self.seconds

    def spend(self, work: float) -> None:
        self._work += work
        if self._stop.is_set():
            raise KeyboardInterrupt


@dataclass
class Effort:
    """Two lanes work side by side for `seconds`; if `timed`, by the clock from `begin` on."""

    seconds: float
    timed: bool
    jobs: int
    journal: Journal
    seed: int
    _stop: threading.Event = field(default_factory=threading.Event)
    _deadline: float = 0.0

    def begin(self) -> None:
        self._deadline = time.time() + self.seconds

    @property
    def width(self) -> int:
        """How many lanes to run. Only against the clock may that depend on the cores."""
        return max(min(self.jobs, _MOST_LANES), 2) if self.timed else 2

    def seed_for(self, *path: int) -> int:
        return int(np.random.default_rng([self.seed, *path]).integers(2**30))

    def side_by_side(self, share: float, later: float, jobs: Sequence[Callable[[Allowance], T]]) -> list[T]:
        """Runs `jobs` in `share` of the seconds, with the share `later` still to come."""
        if not self.timed:
            seconds = self.seconds * share * min(2 / len(jobs), 1)
        else:
            seconds = (self._deadline - time.time()) * share / (share + later) / -(-len(jobs) // self.jobs)

        def run(job: Callable[[Allowance], T]) -> T:
            return job(Allowance(seconds, self.timed, self._stop))

        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                return list(pool.map(run, jobs))
            except BaseException:
                self._stop.set()
                raise

    def once(self, name: str, learn: Callable[[], Any]) -> Any:
        """What `learn` returns, which `storage` must take, or returned before the run was interrupted."""
        if (earlier := self.journal.recall(name)) is not None:
            return storage.loads(base64.b64decode(earlier))
        learned = learn()
        with _RECORDING:
            self.journal.record(name, base64.b64encode(storage.dumps(learned)).decode())
        return learned


def plan_effort(
    options: ExploreOptions, journal: Journal, deadline: float | None, values: int, refits: bool
) -> tuple[Effort, Effort | None]:
    """For distilling, and for refitting the front. Few `generations` ask for a quick run."""
    seconds = float(np.clip(values / _VALUES_A_SECOND, *_DEFAULT_SECONDS))
    if deadline is not None:
        left = max(deadline - time.time(), 0.1)
        seconds = max((left - _RESERVED_SECONDS) * (1 - _RESERVED_SHARE), left * 2 / 3)
    seconds *= min(1.0, (options.generations or _FULL_EFFORT_GENERATIONS) / _FULL_EFFORT_GENERATIONS)
    # With little time, teaching twice would take more than the further rows give.
    refits &= deadline is None or seconds >= _SECONDS_FOR_REFITTING
    later = _REFITTING_SHARE * seconds * refits
    settings = (deadline is not None, core_count(options.jobs), journal, options.seed)
    return Effort(seconds - later, *settings), Effort(later, *settings) if refits else None
