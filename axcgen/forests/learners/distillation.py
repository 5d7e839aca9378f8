"""Learns small netlists from the user's model and the data, from accurate ones down to tiny.

A tree and a sum of tables each give a start. A quick descent from each shows which start and which sizes
are worth the work, and two slow descents then go through those sizes.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from axcgen import storage
from axcgen.forests.design import Forest
from axcgen.forests.learners.cuts import Cuts
from axcgen.forests.learners.effort import WORK_A_SECOND, Allowance, Effort
from axcgen.forests.learners.lessons import Lessons, real_lessons, with_made_up_rows
from axcgen.forests.learners.netlists.descent import Descent, Stage, best_of
from axcgen.forests.learners.single_tree import learn_tree
from axcgen.forests.learners.table_sums import learn_table_sum
from axcgen.options import ExploreOptions
from axcgen.search.metrics import row_weights
from axcgen.search.task import Rows

# Shares of the effort.
_TEACHING, _STARTING, _SCOUTING, _DESCENDING = 0.13, 0.1, 0.17, 0.6
_REFIT_TEACHING = 0.35
_ROWS_TO_START, _MOST_ROWS_JUDGED = 50_000, 30_000
# With less effort, a sum would not get far enough to be worth compiling its learner.
_SECONDS_FOR_SUMS = 15
_SCOUTING_STEPS, _SCOUTING_RATIO = 12, 1.35
_DESCENDING_STEPS = 14
# The slow descents cover these losses, in points: where users choose.
_BEST_LOSS, _WORST_LOSS = -0.5, 2.0
# As a rule of thumb, a point of accuracy multiplies a circuit's size by this.
_SIZE_A_POINT = 2.5


class _Scout(NamedTuple):
    """A quick descent, from large to small."""

    real_only: bool
    stages: list[Stage]
    losses: np.ndarray

    def size_for(self, loss: float) -> float:
        sizes = np.array([stage.luts for stage in self.stages])
        return float((sizes * _SIZE_A_POINT ** np.maximum(self.losses - loss, 0)).min())

    def smallest_within(self, loss: float) -> Stage:
        good = np.flatnonzero(self.losses <= max(loss, self.losses.min() + 0.25))
        return min((self.stages[at] for at in good), key=lambda stage: stage.luts)


class Distiller:
    """`fit` trains the netlists. `search` only tells which teachers, starts and sizes are worth the work."""

    def __init__(self, exact: Forest, fit: Rows, search: Rows, options: ExploreOptions) -> None:
        self._exact, self._fit, self._search, self._options = exact, fit, search, options
        self._template = replace(exact, sets=exact.sets[:0], earliest_vote_wins=False, origin="distilled")
        self._width = _lut_inputs(options)
        self._real = real_lessons(exact, fit, options)
        self._cuts = Cuts.of(exact.word, self._real.keys)
        self._exact_error = self._error_of(exact)
        self._shares = np.ones(0)
        # The teacher's answers for the search rows, unless those are too many for luck to matter.
        self.taught_answers: np.ndarray | None = None
        self._real_only: set[str] = set()

    def distil(self, effort: Effort, report: Callable[[float], None]) -> list[Forest]:
        """Dearest first."""
        effort.begin()
        lessons, teacher = with_made_up_rows(
            self._exact, self._real, self._search, _TEACHING * effort.seconds, self._options
        )
        self._shares = teacher.shares
        if len(self._search) <= _MOST_ROWS_JUDGED:
            self.taught_answers = teacher.beliefs(self._search.codes).argmax(axis=1)
        # Made-up rows smooth a netlist that has few real ones, but blur one that can learn them all.
        descents = {False: self._descent(lessons), True: self._descent(self._real)}
        report(_TEACHING)
        few = lessons.first(max(_ROWS_TO_START, 2 * lessons.real))
        learners = [(False, learn_tree, few), (True, learn_tree, self._real)]
        if effort.seconds >= _SECONDS_FOR_SUMS:
            learners.insert(0, (False, learn_table_sum, few))

        def start(lane: int, allowance: Allowance) -> Forest:
            _, learn, its_lessons = learners[lane]
            work, seed = allowance.seconds * WORK_A_SECOND, self._seed(lane)
            learning = partial(learn, self._template, its_lessons, self._cuts, self._width, self._loss_of)
            return effort.once(f"start {lane}", lambda: learning(work, seed))

        def scout(lane: int, allowance: Allowance) -> _Scout:
            real_only = learners[lane][0]
            scouting = partial(self._scout, descents[real_only], starts[lane], allowance, lane)
            stages = [Stage(*stage) for stage in effort.once(f"scout {lane}", scouting)]
            return _Scout(real_only, stages, np.array([self._loss_of(stage.forest) for stage in stages]))

        lanes = range(len(learners))
        starts = effort.lanes(_STARTING, _SCOUTING + _DESCENDING, [partial(start, lane) for lane in lanes])
        report(_TEACHING + _STARTING)
        scouts = effort.lanes(_SCOUTING, _DESCENDING, [partial(scout, lane) for lane in lanes])
        chosen = _two_best(scouts)

        def descend(lane: int, allowance: Allowance) -> list[Stage]:
            scout, passed = chosen[lane], list[Stage]()
            stage = scout.smallest_within(_BEST_LOSS)
            top, bottom = 1.3 * stage.luts, 0.75 * scout.smallest_within(_WORST_LOSS).luts
            goals = [top, *np.geomspace(top, max(bottom, 1), _DESCENDING_STEPS - 1).tolist()]
            for step, goal in enumerate(goals):
                move = partial(descents[scout.real_only].move, stage, goal, allowance.part(step, len(goals)))
                moving = lambda move=move, step=step: _flat(*move(self._seed(lane, step, 1)))  # noqa: E731
                stage, *best = (Stage(*stage) for stage in effort.once(f"descent {lane} {step}", moving))
                passed += best
                report(1 - _DESCENDING * (1 - (step + 1) / len(goals)))
            return passed

        slow = effort.lanes(_DESCENDING, 0, [partial(descend, lane) for lane in range(len(chosen))])
        found: list[Stage] = []
        for real_only in (False, True):
            stages = [stage for scout in scouts if scout.real_only == real_only for stage in scout.stages]
            lanes_of_kind = [
                passed for scout, passed in zip(chosen, slow, strict=True) if scout.real_only == real_only
            ]
            # Each lane keeps its own best, so that the search rows have more than one to choose from.
            kept = [stage for passed in lanes_of_kind or [[]] for stage in best_of(stages + passed)]
            kept = [descents[real_only].stage_of(stage.forest) for stage in kept]
            self._real_only |= {storage.digest(stage.forest) for stage in kept if real_only}
            found += kept
        return [stage.forest for stage in sorted(found, key=lambda stage: -stage.luts)]

    def refit(self, forests: list[Forest], effort: Effort) -> list[Forest]:
        """Anneals those that are distilled on the search rows too. None grows."""
        effort.begin()
        places = [at for at, forest in enumerate(forests) if forest.tables is not None]
        real_only = {at: storage.digest(forests[at]) in self._real_only for at in places}
        both = Rows(
            *(
                np.concatenate(pair)
                for pair in zip(vars(self._fit).values(), vars(self._search).values(), strict=True)
            )
        )
        lessons = {True: real_lessons(self._exact, both, self._options)}
        if not all(real_only.values()):
            seconds = _REFIT_TEACHING * effort.seconds
            lessons[False], _ = with_made_up_rows(
                self._exact, lessons[True], self._shares, seconds, self._options
            )
        descents = {kind: self._descent(lessons[kind]) for kind in set(real_only.values())}

        def refit_one(at: int, allowance: Allowance) -> Forest:
            descent = descents[real_only[at]]
            stage = descent.stage_of(forests[at])
            _, best = descent.move(stage, stage.luts, allowance, self._seed(at, 2))
            no_larger = [found for found in best if found.luts <= stage.luts]
            return descent.stage_of(no_larger[-1].forest).forest if no_larger else forests[at]

        refitted = (
            effort.lanes(1 - _REFIT_TEACHING, 0, [partial(refit_one, at) for at in places]) if places else []
        )
        return [dict(zip(places, refitted, strict=True)).get(at, forest) for at, forest in enumerate(forests)]

    def _scout(self, descent: Descent, start: Forest, allowance: Allowance, lane: int) -> tuple[tuple, ...]:
        """Grows a netlist for as long as that helps, then shrinks it until it loses too much."""
        stage, stages, losses = descent.stage_of(start), [], [np.inf]
        growing = self._loss_of(start) > _BEST_LOSS
        for step in range(_SCOUTING_STEPS):
            growing &= step < _SCOUTING_STEPS // 4
            goal = stage.luts * _SCOUTING_RATIO
            if not growing:
                # Far from the largest loss that is allowed, the steps are larger.
                hurry = (
                    1 + (losses[-1] < _BEST_LOSS) + (step >= _SCOUTING_STEPS - 3 and losses[-1] < _WORST_LOSS)
                )
                goal = max(stage.luts / _SCOUTING_RATIO**hurry, 1)
            stage, best = descent.move(
                stage, goal, allowance.part(step, _SCOUTING_STEPS), self._seed(lane, step)
            )
            stages += best
            losses.append(self._loss_of(stage.forest))
            growing &= _BEST_LOSS < losses[-1] < losses[-2] - 0.2
            if not growing and losses[-1] > max(self._options.max_loss, min(losses) + 2):
                break
        return tuple(map(tuple, best_of(stages)))

    def _descent(self, lessons: Lessons) -> Descent:
        exam = lessons.exam(np.random.default_rng(self._options.seed))
        return Descent(self._template, self._cuts, exam, self._width)

    def _seed(self, *path: int) -> int:
        return int(np.random.default_rng([self._options.seed, *path]).integers(2**31))

    def _loss_of(self, forest: Forest) -> float:
        return self._error_of(forest) - self._exact_error

    def _error_of(self, forest: Forest) -> float:
        rows = slice(None, None, -(-len(self._search) // _MOST_ROWS_JUDGED))
        labels = self._search.labels[rows]
        wrong = forest.scores(self._search.codes[rows], 1).argmax(axis=1) != labels
        return 100 * float(np.average(wrong, weights=row_weights(labels, self._options.metric)))


def _flat(end: Stage, best: list[Stage]) -> tuple[tuple, ...]:
    return tuple(map(tuple, [end, *best]))


def _two_best(scouts: list[_Scout]) -> list[_Scout]:
    """The best twice, unless the second comes close."""
    losses = np.linspace(_BEST_LOSS, _WORST_LOSS, 6)
    sizes = [np.exp(np.mean([np.log(scout.size_for(loss)) for loss in losses])) for scout in scouts]
    # Luck on the search rows favours a netlist that knows only real rows about as often as it is deserved.
    sizes = [size * (1.15 if scout.real_only else 1) for size, scout in zip(sizes, scouts, strict=True)]
    best, second = np.argsort(sizes, kind="stable")[:2]
    return [scouts[best], scouts[second if sizes[second] < 1.25 * sizes[best] else best]]


def _lut_inputs(options: ExploreOptions) -> int:
    """In a cell library, a function of three inputs is a gate or two."""
    if options.objective in ("area", "power"):
        return 3
    return 4 if options.target in ("ice40", "ecp5") else 6
