"""When each code crosses each stream, worked out without simulating.

A stream's *times* are the cycles at which one sample's codes cross it, if nothing downstream ever
holds them up.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Timetable:
    """With a `period`, samples have been coming that many cycles apart for ever; without, there is one."""

    period: int | None = None

    def starts(self, ready: np.ndarray, duration: int) -> np.ndarray:
        """When a unit starts each of its jobs, which it takes in order and one at a time."""
        count = len(ready)
        if self.period is not None:
            # A sample's work fits in a period, so no delay outlasts the next sample.
            ready = np.concatenate([ready - self.period, ready])
        earlier_work = np.arange(len(ready)) * duration
        return (np.maximum.accumulate(ready - earlier_work) + earlier_work)[-count:]

    def most_held(self, written: np.ndarray, freed: np.ndarray) -> int:
        """The size of a buffer that never makes its writer wait. A place is busy until `freed`, inclusive."""
        assert self.period is not None
        samples = (freed - written[0]) // self.period
        arrived = samples * len(written) + np.searchsorted(written, freed - samples * self.period, "right")
        return int((arrived - np.arange(len(written))).max())
