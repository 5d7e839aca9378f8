"""Learns small netlists from the user's model and the data, from accurate ones down to tiny."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from axcgen import storage
from axcgen.forests.design import Forest
from axcgen.forests.learners.cuts import Cuts
from axcgen.forests.learners.effort import WORK_A_SECOND, Allowance, Effort
from axcgen.forests.learners.lessons import Lessons, real_lessons, with_made_up_rows
from axcgen.forests.learners.netlists.descent import Descent, Stage
from axcgen.forests.learners.race import Race
from axcgen.forests.learners.single_tree import learn_tree
from axcgen.forests.learners.table_sums import learn_table_sums
from axcgen.options import ExploreOptions
from axcgen.search.metrics import row_weights
from axcgen.search.task import Rows

# Shares of the effort.
_TEACHING, _STARTING, _RACING = 0.14, 0.12, 0.74
_REFIT_TEACHING = 0.4
_ROWS_TO_START, _MOST_ROWS_JUDGED = 50_000, 30_000
# With less effort, a sum would not get far enough to be worth compiling its learner.
_SECONDS_FOR_SUMS = 4


class Distiller:
    """`fit` trains the netlists. `search` only tells which teachers, starts and sizes are worth the work."""

    def __init__(self, exact: Forest, fit: Rows, search: Rows, options: ExploreOptions) -> None:
        self._exact, self._fit, self._search, self._options = exact, fit, search, options
        self._template = replace(exact, sets=exact.sets[:0], earliest_vote_wins=False, origin="distilled")
        self._width = _lut_inputs(options)
        self._real = real_lessons(exact, fit, options)
        self._cuts = Cuts.of(exact.word, self._real.keys)
        rows = slice(None, None, -(-len(search) // _MOST_ROWS_JUDGED))
        self._judged = Rows(search.codes[rows], search.labels[rows])
        # For each of those rows, how right each answer is.
        self._credit = np.eye(len(exact.classes), dtype=np.float32)[self._judged.labels]
        self._exact_error = 0.0
        self._shares = np.ones(0)
        # The teacher's answers for the search rows, unless those are too many for luck to matter.
        self.taught_answers: np.ndarray | None = None
        self._real_only = False
        self._prices: dict[str, float] = {}  # by digest

    def distil(self, effort: Effort, report: Callable[[float], None]) -> list[Stage]:
        """Dearest first."""
        effort.begin()
        lessons, teacher = with_made_up_rows(
            self._exact, self._real, self._search, _TEACHING * effort.seconds, self._options
        )
        self._shares = teacher.shares
        beliefs = teacher.beliefs(self._judged.codes)
        self._credit = (self._credit + beliefs) / 2  # which takes half the luck out
        self._exact_error = self._error_of(self._exact)
        if len(self._judged) == len(self._search):
            self.taught_answers = beliefs.argmax(axis=1)
        # Made-up rows smooth a netlist that has few real ones, but blur one that can learn them all.
        descents = {False: self._descent(lessons), True: self._descent(self._real)}
        report(_TEACHING)
        few = lessons.first(max(_ROWS_TO_START, 2 * lessons.real))
        learners = [(False, learn_tree, few), (True, learn_tree, self._real)]
        if effort.seconds >= _SECONDS_FOR_SUMS:
            learners.insert(0, (False, learn_table_sums, few))

        def start(lane: int, allowance: Allowance) -> tuple[Forest, ...]:
            _, learn, its_lessons = learners[lane]
            work, seed = allowance.seconds * WORK_A_SECOND, effort.seed_for(0, lane)
            learning = partial(learn, self._template, its_lessons, self._cuts, self._width, self._loss_of)
            return effort.once(f"start {lane}", lambda: learning(work, seed))

        starts = effort.side_by_side(
            _STARTING, _RACING, [partial(start, lane) for lane in range(len(learners))]
        )
        report(_TEACHING + _STARTING)
        entrants = [(learners[lane][0], forest) for lane, forests in enumerate(starts) for forest in forests]
        race = Race(descents, self._loss_of, effort, _RACING)
        self._real_only, found = race.run(entrants, self._options.max_loss, report)
        self._prices = {storage.digest(stage.forest): stage.price for stage in found}
        return sorted(found, key=lambda stage: -stage.luts)

    def refit(self, forests: list[Forest], effort: Effort) -> list[Forest]:
        """Anneals those that are distilled on the search rows too."""
        effort.begin()
        places = [at for at, forest in enumerate(forests) if forest.tables is not None]
        if not places:
            return forests
        fit, search = self._fit, self._search
        both = Rows(np.concatenate([fit.codes, search.codes]), np.concatenate([fit.labels, search.labels]))
        lessons = real_lessons(self._exact, both, self._options)
        if not self._real_only:
            seconds = _REFIT_TEACHING * effort.seconds
            lessons, _ = with_made_up_rows(self._exact, lessons, self._shares, seconds, self._options)
        descent = self._descent(lessons)

        def refit_one(at: int, allowance: Allowance) -> Forest:
            stage = descent.stage_of(forests[at], self._prices[storage.digest(forests[at])])
            end, _ = descent.move(stage, stage.luts, allowance, effort.seed_for(at))
            return descent.stage_of(end.forest).forest

        refitted = effort.side_by_side(1 - _REFIT_TEACHING, 0, [partial(refit_one, at) for at in places])
        by_place = dict(zip(places, refitted, strict=True))
        return [by_place.get(at, forest) for at, forest in enumerate(forests)]

    def _descent(self, lessons: Lessons) -> Descent:
        exam = lessons.exam(np.random.default_rng(self._options.seed))
        return Descent(self._template, self._cuts, exam, self._width)

    def _loss_of(self, forest: Forest) -> float:
        return self._error_of(forest) - self._exact_error

    def _error_of(self, forest: Forest) -> float:
        answers = forest.scores(self._judged.codes, 1).argmax(axis=1)
        weights = row_weights(self._judged.labels, self._options.metric)
        return 100 * (1 - float(np.average(self._credit[np.arange(len(answers)), answers], weights=weights)))


def _lut_inputs(options: ExploreOptions) -> int:
    """In a cell library, a function of three inputs is a gate or two."""
    if options.objective in ("area", "power"):
        return 3
    return 4 if options.target in ("ice40", "ecp5") else 6
