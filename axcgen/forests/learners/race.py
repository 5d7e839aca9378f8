"""Netlists descend in size side by side. After each step, one that has fallen behind copies the best."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from axcgen.forests.design import Forest
from axcgen.forests.learners.effort import Allowance, Effort
from axcgen.forests.learners.netlists.descent import FIRST_PRICE, Descent, Stage, best_of

# Shares of a race's effort: to settle at a fixed price, grow, descend, and go on to the largest loss allowed.
_SETTLING, _GROWING, _DESCENDING, _TAIL = 0.24, 0.08, 0.64, 0.04
_STEPS, _TAIL_STEPS = 14, 6
# In points: no user asks for less loss than the first, and the slow descent ends at the second, or so
# far past the least loss that it has seen.
_BEST_LOSS, _WORST_LOSS = -1.0, 1.5
# Netlists grow for at most so many steps, while they lose more than this and a step gains so much.
_GROWING_STEPS, _GOOD_LOSS, _WORTH_GROWING = 8, 0.5, 0.15
# As a rule of thumb, a point of accuracy multiplies a netlist's size by this.
_SIZE_A_POINT = 1.8
_LARGEST_STEP, _GROWTH = 1.3, 1.8
# A lane that is this much larger than the best, at equal accuracy, is replaced. The margin shrinks to none.
_FIRST_MARGIN = 1.3
# A netlist that knows only the real rows must be clearly better, since its loss is the more a matter of luck.
_HANDICAP = 1.25


class Lane(NamedTuple):
    real_only: bool
    stage: Stage
    loss: float


class Race:
    def __init__(
        self, descents: dict[bool, Descent], loss_of: Callable[[Forest], float], effort: Effort, share: float
    ) -> None:
        """`descents` has one for the real rows only, and one for all. The race has `share` of the effort."""
        self._descents, self._loss_of, self._effort, self._share = descents, loss_of, effort, share
        self._left, self._steps = 1.0, 0
        self._passed: dict[bool, list[list[Stage]]] = {False: [[], []], True: [[], []]}

    def run(
        self, starts: list[tuple[bool, Forest]], max_loss: float, report: Callable[[float], None]
    ) -> tuple[bool, list[Stage]]:
        """Whether the winners know only the real rows, and the best of them at each size."""
        lanes = [Lane(kind, self._descents[kind].stage_of(forest), 0.0) for kind, forest in starts]
        lanes = _leaders(self._step(lanes, lambda _: None, _SETTLING), self._effort.width, _FIRST_MARGIN)
        grown = self._step(lanes, _larger, _GROWING)
        # Larger netlists serve the front's dear end, but the descent needs them only if it loses much.
        growing, before = _least_loss(lanes) > _GOOD_LOSS, _least_loss(lanes)
        lanes, last_loss = grown if growing else lanes, np.inf
        for step in range(_STEPS):
            least = _least_loss(lanes)
            # A step that gains nothing may be bad luck, as long as much is still lost.
            pays = least < before - _WORTH_GROWING or least > _WORST_LOSS
            growing, before = growing and least > _GOOD_LOSS and pays and step < _GROWING_STEPS, least
            last_loss = max(min(last_loss, least + _WORST_LOSS), _WORST_LOSS)
            lanes = self._step(
                lanes, _larger if growing else partial(_goal, step, last_loss), _DESCENDING / _STEPS
            )
            lanes = _leaders(lanes, len(lanes), _FIRST_MARGIN ** max(1 - 2 * step / _STEPS, 0))
            report(1 - self._share * self._left)
        for _ in range(_TAIL_STEPS):
            if all(lane.loss > max_loss or lane.stage.luts < 2 for lane in lanes):
                break
            lanes = self._step(lanes, lambda lane: lane.stage.luts / _LARGEST_STEP, _TAIL / _TAIL_STEPS)
        real_only = lanes[0].real_only
        # Each lane keeps its own best, so that the search rows have more than one to choose from.
        kept = [stage for passed in self._passed[real_only] for stage in best_of(passed)]
        remap = self._descents[real_only].stage_of
        return real_only, [remap(stage.forest, stage.price)._replace(error=stage.error) for stage in kept]

    def _step(self, lanes: list[Lane], goal_of: Callable[[Lane], float | None], share: float) -> list[Lane]:
        self._left, self._steps = self._left - share, self._steps + 1

        def move(at: int, allowance: Allowance) -> tuple[Lane, list[Stage]]:
            lane = lanes[at]

            def learn() -> tuple[tuple, ...]:
                seed = self._effort.seed_for(self._steps, at)
                end, best = self._descents[lane.real_only].move(lane.stage, goal_of(lane), allowance, seed)
                return tuple(map(tuple, [end, *best]))

            end, *best = (
                Stage(*fields) for fields in self._effort.once(f"step {self._steps}, lane {at}", learn)
            )
            return Lane(lane.real_only, end, self._loss_of(end.forest)), best

        jobs = [partial(move, at) for at in range(len(lanes))]
        results = self._effort.side_by_side(self._share * share, self._share * max(self._left, 0), jobs)
        for at, (lane, best) in enumerate(results):
            by_lane = self._passed[lane.real_only]
            by_lane[at % 2] += best
        return [lane for lane, _ in results]


def _least_loss(lanes: list[Lane]) -> float:
    return min(lane.loss for lane in lanes)


def _larger(lane: Lane) -> float:
    return lane.stage.luts * _GROWTH


def _goal(step: int, last_loss: float, lane: Lane) -> float:
    """A size for which the steps that are left would end at `last_loss`."""
    # Early steps are the larger, since it is worse never to arrive than to arrive too soon.
    haste = 1.8 - 0.8 * step / _STEPS
    ratio = _SIZE_A_POINT ** (haste * max(last_loss - lane.loss, 0) / (_STEPS - step))
    return max(lane.stage.luts / min(ratio, _LARGEST_STEP), 1)


def _leaders(lanes: list[Lane], count: int, margin: float) -> list[Lane]:
    """The best `count`, the best first. Copies of the best stand in for those behind it by over `margin`."""
    sizes = [0.0] * len(lanes)
    for kind in (False, True):
        rivals = [at for at, lane in enumerate(lanes) if lane.real_only == kind]
        if rivals:
            # On one exam, errors tell netlists apart without luck; between exams, only the search rows can.
            price = max(float(np.mean([lanes[at].stage.price for at in rivals])), FIRST_PRICE)
            own = {at: np.log(lanes[at].stage.luts) + lanes[at].stage.error / price for at in rivals}
            best = lanes[min(own, key=own.__getitem__)]
            size = best.stage.luts * _SIZE_A_POINT ** max(best.loss, _BEST_LOSS) * (_HANDICAP if kind else 1)
            for at in rivals:
                sizes[at] = np.log(size) + own[at] - min(own.values())
    order = np.argsort(sizes, kind="stable").tolist()
    close = [at for at in order[:count] if sizes[at] <= sizes[order[0]] + np.log(margin)]
    return [lanes[at] for at in close + order[:1] * (count - len(close))]
