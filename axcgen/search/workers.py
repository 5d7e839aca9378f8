"""Spreads a generation's candidates over threads."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

# Shorter jobs than this are mostly Python, and lose more in handing over its lock than threads gain.
_WORTH_A_THREAD = 250e-6


class Workers:
    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._pool = ThreadPoolExecutor(jobs)
        self._seconds_each: dict[str, float] = {}

    def map(self, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        """Results come in the order of `items`, however they were shared out."""
        results: list[Any] = [None] * len(items)
        pending = list(enumerate(items))[::-1]

        def work() -> float:
            started = time.thread_time()
            try:
                while pending:
                    try:
                        at, item = pending.pop()
                    except IndexError:
                        break  # another thread took the last
                    results[at] = function(item)
            finally:
                pending.clear()  # so that an error or Ctrl-C stops the others too
            return time.thread_time() - started

        worthwhile = self._seconds_each.get(function.__name__, 1.0) > _WORTH_A_THREAD
        helpers = [
            self._pool.submit(work) for _ in range(min(self._jobs, len(items)) - 1 if worthwhile else 0)
        ]
        seconds = work() + sum(helper.result() for helper in helpers)
        if items:
            self._seconds_each[function.__name__] = seconds / len(items)
        return results

    def close(self) -> None:
        self._pool.shutdown()
