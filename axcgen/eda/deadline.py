"""One time limit, shared by several steps."""

import time

from axcgen.errors import ToolTimeout


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._end = None if seconds is None else time.monotonic() + seconds

    def left(self) -> float | None:
        return None if self._end is None else max(self._end - time.monotonic(), 0.001)

    def check(self, step: str) -> None:
        if self._end is not None and time.monotonic() > self._end:
            raise ToolTimeout(f"{step} ran out of time")
