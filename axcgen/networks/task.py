"""Sets up the search for a network."""

import logging
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from axcgen.data.samples import Label, Samples, label_positions
from axcgen.data.splits import hold_out, split_off
from axcgen.errors import InputError
from axcgen.multipliers.catalog import multiplier_set
from axcgen.multipliers.design import EXACT, Multiplier
from axcgen.networks.design import Network
from axcgen.networks.fitting.offsets import with_class_offsets
from axcgen.networks.scaling import check_accuracy
from axcgen.networks.scorer import NetworkScorer
from axcgen.networks.spaces import FittedSpace, PaperSpace
from axcgen.options import ExploreOptions, core_count
from axcgen.search.task import Pricing, Rows, Task

_CALIBRATION_SHARE = 0.25  # of DATA, at most
# Every candidate is run on the calibration samples, and the exact design's tensors for them are kept.
_CALIBRATION_MACS, _CALIBRATION_BYTES = 1 << 33, 192 << 20
_FEWEST_SAMPLES, _MOST_SAMPLES = 16, 2048
_USUAL_BUDGET, _EFFORTS = 240.0, (0.5, 2.0)
# A larger network gets fewer generations.
_SEARCH_MACS, _GENERATIONS = 250_000_000, (8, 64)
_FLOAT_MACS = 1 << 38  # past this, a float model is run on a part of the held-out rows
_STIMULUS_SAMPLES = 4

_messages = logging.getLogger("axcgen")


def prepare(
    model: Any, data: Samples, train: Samples | None, test: Samples | None, options: ExploreOptions
) -> Task:
    """`model` is a network, or anything whose `for_samples` makes one from calibration samples."""
    options.refuse("networks", "trees", "depth", "keep_structure", "alpha")
    objective, paper = options.objective or "energy", options.method == "paper"
    offered = multiplier_set(options.multipliers or ("paper" if paper else "family"))
    powers = dict(zip(offered.multipliers, offered.power.tolist(), strict=True)) | {
        EXACT: offered.exact_power
    }
    if min(powers.values()) >= offered.exact_power:
        raise InputError(f"no multiplier in {options.multipliers} takes less power than the exact one")

    search, heldout = hold_out(data, test, options.seed)
    exact = model.for_samples(search if train is None else train, options)
    exact = replace(exact, classes=_classes(exact.classes, data))
    check_accuracy(exact, search, lambda *scaled: replace(model.for_samples(*scaled), classes=exact.classes))
    if not paper:
        search, calibration = _calibration(search, train, options.seed)
    search_rows, heldout_rows = (_rows(exact, samples) for samples in (search, heldout))
    logits = exact.scores(search_rows.codes, options.jobs, options.device)
    facts = _quantising_facts(model, exact, heldout, options)

    if objective == "energy":
        terms = partial(_energy, powers)
        pricing = Pricing(objective=objective, terms=terms, weights=np.ones(1), source=offered.source)
    else:
        from axcgen.networks.circuit.pricing import hardware_pricing

        pricing = hardware_pricing(exact, options, search_rows.codes[:_STIMULUS_SAMPLES])
    task = Task(
        exact=exact,
        space=PaperSpace(exact, powers),
        pricing=pricing,
        search=search_rows,
        heldout=heldout_rows,
        scorer=partial(NetworkScorer, exact, device=options.device),
        likelihoods=exact.likelihoods(logits),
        population=25,
        generations=31,
        facts=facts,
    )
    return task if paper else _with_fitting(task, exact, logits, powers, calibration, options)


def _with_fitting(
    task: Task,
    exact: Network,
    logits: np.ndarray,
    powers: dict[Multiplier, float],
    calibration: Samples,
    options: ExploreOptions,
) -> Task:
    """`logits` are the exact design's for the search rows."""
    codes, teacher = exact.encode(calibration), exact
    if calibration.labels is not None:
        labels = calibration.labels_among(exact.classes)
        teacher = with_class_offsets(exact, exact.scores(codes, options.jobs, options.device), labels)
    if teacher is not exact:
        logits = teacher.scores(task.search.codes, options.jobs, options.device)
    macs, values = sum(layer.macs for layer in exact.convolutions), sum(map(prod, exact.shapes))
    # A longer budget buys better fits first, and more of them after that.
    effort = float(np.clip((options.budget or _USUAL_BUDGET) / _USUAL_BUDGET, *_EFFORTS))
    affordable = min(int(effort * _CALIBRATION_MACS) // macs, _CALIBRATION_BYTES // values)
    codes = codes[
        np.random.default_rng(options.seed).permutation(len(codes))[: max(affordable, _FEWEST_SAMPLES)]
    ]
    ranks = ("rank_alpha", "rank_beta", "rank_gamma")
    by_algorithm_2 = any(getattr(options, name) != getattr(ExploreOptions, name) for name in ranks)
    return replace(
        task,
        space=FittedSpace(teacher, powers, codes, effort, options.max_loss, core_count(options.jobs)),
        population=16,
        generations=int(np.clip(_SEARCH_MACS // macs, *_GENERATIONS)),
        disagreement_weight=0.75 if by_algorithm_2 else 1.0,
        reference=None if by_algorithm_2 else logits * exact.logit_step,
        facts=task.facts | {"calibration_rows": len(calibration), "class_offsets": teacher is not exact},
    )


def _rows(exact: Network, samples: Samples) -> Rows:
    return Rows(exact.encode(samples), samples.labels_among(exact.classes))


def _quantising_facts(
    model: Any, exact: Network, heldout: Samples, options: ExploreOptions
) -> dict[str, Any]:
    """For a float model, what its int8 form, the exact design, has lost already."""
    if isinstance(model, Network):
        return {}
    samples = heldout.take(
        slice(None, None, 1 + len(heldout) * sum(c.macs for c in exact.convolutions) // _FLOAT_MACS)
    )
    rows = _rows(exact, samples)
    before, after = (
        100 * float(np.mean(answers == rows.labels))
        for answers in (
            model.float_answers(samples, options),
            exact.scores(rows.codes, options.jobs).argmax(1),
        )
    )
    _messages.info(
        f"Of {len(rows):,} held-out rows the float model gets {before:.2f}% right, and int8 {after:.2f}%."
    )
    return {"float model's held-out accuracy": before, "lost by quantising to int8": before - after}


def _energy(powers: dict[Multiplier, float], design: Network) -> np.ndarray:
    """Each layer's MACs times its multiplier's power, with the exact design as 1."""
    layers = design.convolutions
    spent = sum(layer.macs * (powers[layer.multiplier] / powers[EXACT]) for layer in layers)
    return np.array([spent / sum(layer.macs for layer in layers)])


def _classes(own: tuple[Label, ...], data: Samples) -> tuple[Label, ...]:
    """A model file knows its classes by index alone. Names stand for them in sorted order, as in training."""
    nameless = own == tuple(range(len(own))) and len(own) == len(data.classes)
    if nameless and max(label_positions(data.classes, own)) < 0 and isinstance(data.classes[0], str):
        _messages.info("Taking the labels in sorted order as the model's classes 0 to %d.", len(own) - 1)
        return data.classes
    return data.spelling_of(own)


def _calibration(search: Samples, train: Samples | None, seed: int) -> tuple[Samples, Samples]:
    """The samples left to search on, and those to fit on, which score nothing."""
    if train is not None:
        return search, train.take(
            np.sort(np.random.default_rng(seed).permutation(len(train))[:_MOST_SAMPLES])
        )
    search, calibration = split_off(search, min(_MOST_SAMPLES / len(search), _CALIBRATION_SHARE), seed)
    _messages.info(
        "Fitting on %d samples of DATA that score nothing; --train would spare them.", len(calibration)
    )
    return search, calibration
