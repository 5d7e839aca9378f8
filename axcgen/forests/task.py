"""Sets up the search for a tree ensemble."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from axcgen.data.samples import Samples
from axcgen.data.splits import hold_out, split_off
from axcgen.eda.measure import yosys_measure
from axcgen.forests.approximations.spaces import DefaultSpace, PaperSpace
from axcgen.forests.cost import LUT_WEIGHTS, SECONDS_A_LUT, cost_terms
from axcgen.forests.design import Forest
from axcgen.forests.input_types import fit_input_word
from axcgen.forests.scorer import ForestScorer
from axcgen.options import ExploreOptions
from axcgen.progress import progress
from axcgen.search.journal import Journal
from axcgen.search.task import Pricing, Rows, Task

# Of the rows that aren't held out, this share steers the search when the others must train something.
_SEARCH_SHARE = 0.2
_SEARCH_SHARE_WITH_MODEL = 0.4
# With this many search rows, their labels steer as much as agreement does; with fewer, luck would rule.
_ROWS_FOR_EQUAL_SAY = 2500
_STIMULUS_ROWS = 256


def prepare(
    model: Forest | None, data: Samples, train: Samples | None, test: Samples | None, options: ExploreOptions
) -> Task:
    options.refuse("tree ensembles", "multipliers", "alpha", "device", "scale", "offset")
    if model is not None:
        options.refuse("a given --model", "trees", "depth")
    objective = options.objective or "luts"
    yosys_measure(options, objective, np.zeros(0))  # refuses a wrong target before the long work
    distils = options.method == "best" and not options.keep_structure

    search, heldout = hold_out(data, test, options.seed)
    fit = train
    if fit is None and (model is None or distils):
        fit, search = split_off(
            search, _SEARCH_SHARE if model is None else _SEARCH_SHARE_WITH_MODEL, options.seed
        )
    if model is None:
        from axcgen.forests.training import train_forest

        assert fit is not None
        with progress("Training a forest"):
            model = train_forest(fit, options)
    exact = fit_input_word(model, [data] if train is None else [data, train], options, heldout=test)
    exact = replace(exact, classes=data.spelling_of(exact.classes))

    def encoded(samples: Samples) -> Rows:
        return Rows(exact.encode(samples), samples.labels_among(exact.classes))

    search_rows, heldout_rows = encoded(search), encoded(heldout)
    fit_rows = search_rows if fit is None else encoded(fit)
    has_gaps = _has_gaps(exact, search_rows.codes) | _has_gaps(exact, fit_rows.codes)
    space = (
        PaperSpace(exact, has_gaps)
        if options.method == "paper"
        else DefaultSpace(exact, has_gaps, fit_rows.codes)
    )

    def learn(journal: Journal, deadline: float | None) -> dict[str, Any]:
        from axcgen.forests.learners.distillation import Distiller
        from axcgen.forests.learners.effort import plan_effort

        assert isinstance(space, DefaultSpace)
        learning, refitting = plan_effort(
            options, journal, deadline, fit_rows.codes.size, refits=test is not None
        )
        distiller = Distiller(exact, fit_rows, search_rows, options)
        with progress("Distilling small circuits") as report:
            distilled = distiller.distil(learning, report)
        learned = {
            "space": space.with_distilled([stage.forest for stage in distilled]),
            "training_errors": {space.identity(stage.forest): 100 * stage.error for stage in distilled},
            "best_answers": distiller.taught_answers,
        }
        if refitting is None:
            return learned
        return learned | {
            "refit": partial(distiller.refit, effort=refitting),
            "refit_seconds": refitting.seconds,
        }

    stimulus = search_rows.codes[:: max(len(search) // _STIMULUS_ROWS, 1)][:_STIMULUS_ROWS]
    return Task(
        exact=exact,
        space=space,
        pricing=Pricing(
            objective=objective,
            terms=cost_terms,
            weights=LUT_WEIGHTS,
            measure=yosys_measure(options, objective, stimulus),
            seconds_per_cost=SECONDS_A_LUT,
        ),
        search=search_rows,
        heldout=heldout_rows,
        scorer=partial(ForestScorer, exact.word),
        likelihoods=exact.likelihoods(exact.scores(search_rows.codes, options.jobs)),
        population=50 if options.method == "paper" else 100,
        generations=100,
        disagreement_weight=0.0
        if options.method == "paper"
        else max(1 / (1 + len(search) / _ROWS_FOR_EQUAL_SAY), 0.3),
        learn=learn if distils else None,
    )


def _has_gaps(forest: Forest, keys: np.ndarray) -> np.ndarray:
    """The columns in which candidates keep the logic for missing values: sets, and those that have any."""
    return np.array(
        [
            column.missing_key is not None
            and (column.categories is not None or int(highest) >= column.missing_key)
            for column, highest in zip(forest.word.columns, keys.max(axis=0), strict=True)
        ]
    )
