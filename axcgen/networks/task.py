"""Sets up the search for a network."""

import logging
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from scipy.special import softmax

from axcgen.data.samples import Label, Samples, label_positions
from axcgen.data.splits import hold_out, split_off
from axcgen.errors import InputError
from axcgen.multipliers.catalog import multiplier_set
from axcgen.multipliers.design import EXACT, Multiplier
from axcgen.networks.design import Network
from axcgen.networks.scaling import check_accuracy
from axcgen.networks.scorer import NetworkScorer
from axcgen.networks.spaces import FittedSpace, PaperSpace
from axcgen.options import ExploreOptions, core_count
from axcgen.search.task import Pricing, Rows, Space, Task

_CALIBRATION_SHARE = 0.25  # of DATA, at most
# Every candidate is run on the calibration samples, and the exact design's tensors for them are kept.
_CALIBRATION_MACS, _CALIBRATION_BYTES = 1 << 34, 192 << 20
_FEWEST_CALIBRATION_SAMPLES, _MOST_CALIBRATION_SAMPLES = 16, 2048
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
    facts = {}
    if not paper:
        search, calibration = _calibration(exact, search, train, options.seed)
        facts["calibration_rows"] = len(calibration)
    search_rows, heldout_rows = (
        Rows(exact.encode(s), s.labels_among(exact.classes)) for s in (search, heldout)
    )
    logits = exact.scores(search_rows.codes, options.jobs, options.device)

    if objective == "energy":
        terms = partial(_energy, powers)
        pricing = Pricing(objective=objective, terms=terms, weights=np.ones(1), source=offered.source)
    else:
        from axcgen.networks.circuit.pricing import hardware_pricing

        pricing = hardware_pricing(exact, options, search_rows.codes[:_STIMULUS_SAMPLES])
    space: Space
    if paper:
        space = PaperSpace(exact, powers)
    else:
        space = FittedSpace(
            exact, powers, exact.encode(calibration), options.max_loss, core_count(options.jobs)
        )
    return Task(
        exact=exact,
        space=space,
        pricing=pricing,
        search=search_rows,
        heldout=heldout_rows,
        scorer=partial(NetworkScorer, exact, device=options.device),
        likelihoods=softmax(logits * exact.logit_step, 1),
        population=25 if paper else 16,
        generations=31 if paper else 12,
        disagreement_weight=0.0 if paper else 0.75,
        facts=facts,
    )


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


def _calibration(
    exact: Network, search: Samples, train: Samples | None, seed: int
) -> tuple[Samples, Samples]:
    """The samples left to search on, and those to fit on, which score nothing."""
    macs, values = sum(layer.macs for layer in exact.convolutions), sum(map(prod, exact.shapes))
    affordable = min(_CALIBRATION_MACS // macs, _CALIBRATION_BYTES // values, _MOST_CALIBRATION_SAMPLES)
    wanted = max(affordable, _FEWEST_CALIBRATION_SAMPLES)
    if train is not None:
        return search, train.take(np.sort(np.random.default_rng(seed).permutation(len(train))[:wanted]))
    search, calibration = split_off(search, min(wanted / len(search), _CALIBRATION_SHARE), seed)
    _messages.info(
        "Fitting on %d samples of DATA that score nothing; --train would spare them.", len(calibration)
    )
    return search, calibration
