"""Trains small ensembles on real rows and on made-up ones that a teacher labels."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from axcgen.forests.cost import LUT_WEIGHTS, cost_terms
from axcgen.forests.design import Forest
from axcgen.forests.learners import single_tree, table_sums
from axcgen.forests.learners.cuts import Cuts
from axcgen.forests.learners.synthetic import rows_near
from axcgen.forests.learners.teacher import teach
from axcgen.forests.scorer import ForestScorer
from axcgen.options import ExploreOptions, core_count
from axcgen.search.task import Rows

# Work is counted, not timed, so that a seed fixes the result. A typical core does this much a second.
_WORK_A_SECOND = 1.0e9
_DEFAULT_SECONDS = 20.0  # all cores' time added up
_BUDGET_SHARE = 0.6
_FULL_EFFORT_GENERATIONS = 100
_MOST_REAL_ROWS = 60_000
_SYNTHETIC_ROWS_A_SECOND, _SYNTHETIC_FOR_EACH_REAL = 2500, 50
_SYNTHETIC_ROWS = (10_000, 120_000)
_MOST_VALUES = 30_000_000  # of either kind of rows
_REAL_WEIGHT = 3.0  # of a real row, in made-up ones


def distil(exact: Forest, fit: Rows, search: Rows, options: ExploreOptions) -> list[Forest]:
    """Dearest first. `fit` trains them; `search` only tells which teachers and sizes are worth the work."""
    rng, jobs, seconds = np.random.default_rng(options.seed), core_count(options.jobs), _seconds(options)
    most_rows = _MOST_VALUES // fit.codes.shape[1]
    sample = np.sort(rng.permutation(len(fit))[: min(_MOST_REAL_ROWS, most_rows)])
    real = Rows(fit.codes[sample], fit.labels[sample])
    count = int(np.clip(seconds * _SYNTHETIC_ROWS_A_SECOND, *_SYNTHETIC_ROWS))
    made_up = rows_near(real, min(count, _SYNTHETIC_FOR_EACH_REAL * len(real), most_rows), rng)
    keys = np.concatenate([real.codes, made_up])
    beliefs = teach(exact, real, search, made_up, 0.08 * seconds, options.seed, jobs)
    wanted = np.concatenate([np.eye(len(exact.classes), dtype=np.float32)[real.labels], beliefs])
    weights = np.where(np.arange(len(keys)) < len(real), _REAL_WEIGHT, 1.0)

    scorer = ForestScorer(exact.word, search.codes)

    def error_of(forest: Forest) -> float:
        return 100 * float(np.mean(scorer.answers(forest, 0, len(search)) != search.labels))

    exact_error = error_of(exact)
    lut_inputs = 4 if options.target in ("ice40", "ecp5") else 6
    common: dict[str, Any] = {
        "loss_of": lambda forest: error_of(forest) - exact_error,
        "max_loss": options.max_loss,
    }
    fine, coarse = Cuts.of(exact.word, real.codes), Cuts.of(exact.word, real.codes, table_sums.MOST_BINS)

    def trees_on(rows: int) -> Any:
        problem = single_tree.problem_of(fine, keys[:rows], wanted[:rows], weights[:rows], lut_inputs)
        return partial(single_tree.learn_trees, exact, fine, problem, lowest_price=0.25 / len(real), **common)

    lessons = table_sums.lessons_of(coarse, keys, wanted, weights, lut_inputs)
    sums = partial(table_sums.learn_table_sums, exact, coarse, lessons, lut_inputs=lut_inputs, **common)
    # Made-up rows smooth a tree that has few real ones, but blur one that can learn them all.
    learners = [sums, trees_on(len(keys)), trees_on(len(real))]

    def run(plans: list[tuple[Any, float]], first_seed: int) -> list[list[Forest]]:
        with ThreadPoolExecutor(jobs) as pool:
            started = [
                pool.submit(learner, work=share * seconds * _WORK_A_SECOND, seed=(first_seed + at) % 2**32)
                for at, (learner, share) in enumerate(plans)
            ]
            return [future.result() for future in started]

    # A short trial of each learner, then the rest of the work for the most promising, twice over.
    paths = run(list(zip(learners, (0.12, 0.06, 0.06), strict=True)), options.seed)
    merits = [
        min(_luts_within_a_point(forest, common["loss_of"](forest)) for forest in path) for path in paths
    ]
    best, second = np.argsort(merits, kind="stable")[:2]
    runner_up = second if merits[second] < 1.25 * merits[best] else best
    paths += run([(learners[best], 0.3), (learners[runner_up], 0.3)], options.seed + 100)
    return sorted((forest for path in paths for forest in path), key=lambda forest: -_luts(forest))


def _luts(forest: Forest) -> float:
    return float((cost_terms(forest) * LUT_WEIGHTS).sum())


def _luts_within_a_point(forest: Forest, loss: float) -> float:
    """As a rule of thumb, each further point of accuracy doubles a circuit."""
    return _luts(forest) * 2 ** max(loss - 0.5, 0)


def _seconds(options: ExploreOptions) -> float:
    seconds = _DEFAULT_SECONDS
    if options.budget is not None:
        # Of a short budget, starting up and Yosys take nearly all.
        spare = max(options.budget - 15, 0.05 * options.budget)
        seconds = _BUDGET_SHARE * spare * min(core_count(options.jobs), 2)
    return seconds * min(1.0, (options.generations or np.inf) / _FULL_EFFORT_GENERATIONS)
