"""The default method: exact distributions where they are quick, compiled sampling for the rest."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from axcgen.kernels.analysis.distributions import TooLarge, distribution, enumerate_all
from axcgen.kernels.analysis.error_graph import error_graph
from axcgen.kernels.analysis.question import Figures, Question, impossible_evidence
from axcgen.kernels.graph import Graph

# Evidence rejects samples. This many times the usual number are drawn at most.
_MOST_ROUNDS = 64
# Once the exact method has walked this many nodes, the remaining outputs are sampled together.
_EXACT_EFFORT = 1_000_000


def best_figures(question: Question, roots: Sequence[int]) -> list[Figures]:
    graph, allowed = error_graph(question, roots)
    errors, conditions = graph.outputs[: len(roots)].tolist(), graph.outputs[len(roots) :].tolist()
    observed = set(graph.support(conditions))
    found: dict[int, Figures] = {}
    effort = 0
    for error in dict.fromkeys(errors):
        if effort > _EXACT_EFFORT:
            break
        cone = graph.cone([error])
        effort += len(cone)
        with suppress(TooLarge):
            if conditions and (not found or observed.intersection(cone)):
                found[error] = _enumerated(question, graph, [error, *conditions], allowed)
            else:
                found[error] = _convolved(question, graph, error)
    if rest := [error for error in dict.fromkeys(errors) if error not in found]:
        found |= zip(rest, _sampled(question, graph, [*rest, *conditions], allowed), strict=True)
    return [found[error] for error in errors]


def _convolved(question: Question, graph: Graph, error: int) -> Figures:
    try:
        errors = distribution(graph, error)
    except TooLarge:
        # Few combinations can still spread too widely for an array of probabilities.
        return _enumerated(question, graph, [error], [])
    return _exact_figures(question, errors.values, errors.mass)


def _enumerated(
    question: Question, graph: Graph, roots: list[int], allowed: list[tuple[int, int]]
) -> Figures:
    errors, *conditions = enumerate_all(graph, roots)
    keep = np.ones(errors.shape, bool)
    for values, (least, most) in zip(conditions, allowed, strict=True):
        keep &= (least <= np.abs(values)) & (np.abs(values) <= most)
    if not keep.any():
        raise impossible_evidence()
    values, counts = np.unique(errors[keep], return_counts=True)
    return _exact_figures(question, values, counts / counts.sum())


def _exact_figures(question: Question, values: np.ndarray, mass: np.ndarray) -> Figures:
    """`values` ascend."""
    below = np.concatenate([[0], np.cumsum(mass)])
    thresholds = question.thresholds
    shares = below[values.searchsorted(thresholds, "right")] - below[values.searchsorted(-thresholds)]
    return Figures(
        shares=shares / below[-1],
        basis="exact",
        mean_error=float((np.abs(values) * mass).sum()),
        bias=float((values * mass).sum()),
        worst_error=int(max(-values[0], values[-1])),
    )


def _sampled(
    question: Question, graph: Graph, roots: list[int], allowed: list[tuple[int, int]]
) -> list[Figures]:
    from axcgen.kernels import emulator

    program = emulator.compile_graph(graph, roots)
    limits = np.array(allowed, np.int64).reshape(-1, 2)
    blocks = math.ceil(question.samples / emulator.BLOCK)
    rounds: list[tuple[int, np.ndarray, np.ndarray]] = []
    for seed in np.random.default_rng(question.seed).integers(0, 1 << 62, _MOST_ROUNDS).tolist():
        rounds.append(emulator.tally(program, blocks, seed, question.thresholds, limits))
        if not 0 < sum(each[0] for each in rounds) < question.samples:
            break
    kept, at_most, sums = (np.sum(parts, axis=0) for parts in zip(*rounds, strict=True))
    if not kept:
        raise impossible_evidence()
    return [
        Figures(shares=counts / kept, basis="sampled", samples=int(kept), mean_error=mean, bias=bias)
        for counts, (mean, bias) in zip(at_most, (sums / kept).tolist(), strict=True)
    ]
