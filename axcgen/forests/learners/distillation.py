"""Trains small ensembles on real rows and on made-up ones that the user's model labels."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from axcgen.forests.cost import LUT_WEIGHTS, cost_terms
from axcgen.forests.design import Forest
from axcgen.forests.emulator import likelihoods
from axcgen.forests.learners.annealing import Problem
from axcgen.forests.learners.cuts import Cuts
from axcgen.forests.learners.single_tree import learn_trees
from axcgen.forests.learners.synthetic import rows_near
from axcgen.forests.scorer import ForestScorer
from axcgen.options import ExploreOptions, core_count
from axcgen.search.task import Rows

# Work is counted, not timed, so that a seed fixes the result. A typical core does this much a second.
_WORK_A_SECOND = 1.0e9
_DEFAULT_SECONDS = 8.0
_BUDGET_SHARE = 0.3
_FULL_EFFORT_GENERATIONS = 100
_MOST_REAL_ROWS = 60_000
_SYNTHETIC_ROWS, _SYNTHETIC_FOR_EACH_REAL = 40_000, 12
_MOST_VALUES = 8_000_000  # of either kind of rows
_REAL_WEIGHT = 16


def distil(exact: Forest, fit: Rows, search: Rows, options: ExploreOptions) -> list[Forest]:
    """Dearest first. `fit` trains them; `search` only tells which sizes are worth the work."""
    rng = np.random.default_rng(options.seed)
    most_rows = _MOST_VALUES // fit.codes.shape[1]
    sample = np.sort(rng.permutation(len(fit))[: min(_MOST_REAL_ROWS, most_rows)])
    real = Rows(fit.codes[sample], fit.labels[sample])
    lut_inputs = 4 if options.target in ("ice40", "ecp5") else 6
    cuts = Cuts.of(exact.word, real.codes, lut_inputs)

    made_up = rows_near(real, min(_SYNTHETIC_ROWS, _SYNTHETIC_FOR_EACH_REAL * len(real), most_rows), rng)
    beliefs = likelihoods(exact, exact.scores(made_up, options.jobs))
    # A row counts for as much as the teacher prefers its best class to its second.
    best_two = np.sort(beliefs, axis=1)[:, -2:]
    margins = np.rint((best_two[:, 1] - best_two[:, 0]) * _REAL_WEIGHT / 2)
    bins = cuts.bins(np.concatenate([real.codes, made_up[margins > 0]]))
    labels = np.concatenate([real.labels, beliefs.argmax(axis=1)[margins > 0]]).astype(np.int32)
    weights = np.concatenate([np.full(len(real), _REAL_WEIGHT), margins[margins > 0]]).astype(np.int32)

    scorer = ForestScorer(exact.word, search.codes)

    def error_of(forest: Forest) -> float:
        return 100 * float(np.mean(scorer.answers(forest, 0, len(search)) != search.labels))

    exact_error, classes = error_of(exact), len(exact.classes)
    split_luts = float(LUT_WEIGHTS[3] + LUT_WEIGHTS[4] * min(np.log2(classes), 5)) * 5 / (lut_inputs - 1)

    def learn(rows: int) -> list[Forest]:
        return learn_trees(
            exact,
            cuts,
            Problem(
                bins[:rows],
                labels[:rows],
                weights[:rows],
                classes,
                cuts.counts,
                cuts.luts.ravel(),
                split_luts,
            ),
            lowest_price=0.25 / len(real),
            loss_of=lambda forest: error_of(forest) - exact_error,
            max_loss=options.max_loss,
            work=_seconds_for_each_learner(options) * _WORK_A_SECOND,
            seed=options.seed,
        )

    # Made-up rows smooth a tree that has few real ones, but mislead one that can outdo its teacher.
    with ThreadPoolExecutor(core_count(options.jobs)) as pool:
        forests = [forest for path in pool.map(learn, (len(real), len(bins))) for forest in path]
    return sorted(forests, key=lambda forest: -float(cost_terms(forest) @ LUT_WEIGHTS))


def _seconds_for_each_learner(options: ExploreOptions) -> float:
    seconds = _DEFAULT_SECONDS
    if options.budget is not None:
        # Of a short budget, starting up and Yosys take nearly all.
        seconds = (
            _BUDGET_SHARE
            * max(options.budget - 10, 0.1 * options.budget)
            * min(core_count(options.jobs), 2)
            / 2
        )
    return seconds * min(1.0, (options.generations or np.inf) / _FULL_EFFORT_GENERATIONS)
