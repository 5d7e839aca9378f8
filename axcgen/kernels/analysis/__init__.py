"""How dropping the low bits of a kernel's inputs spreads to its outputs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from axcgen.errors import InputError
from axcgen.kernels.analysis.best import best_figures
from axcgen.kernels.analysis.error_graph import worst_errors
from axcgen.kernels.analysis.question import (
    DEFAULT_SAMPLES,
    LARGEST_ERROR,
    Drop,
    Figures,
    Question,
    parse_drops,
    parse_evidence,
)
from axcgen.kernels.analysis.simulation import default_samples, simulated_figures
from axcgen.kernels.declaration import Kernel, Trace
from axcgen.kernels.loading import read
from axcgen.options import check_choice, check_range

METHODS = ("best", "paper", "simulate")


@dataclass(frozen=True, kw_only=True)
class OutputError:
    """The probabilities of an output's three classes. Its error is the exact value less the approximate."""

    name: str
    precise: float
    acceptable: float
    unacceptable: float
    exact: bool
    # "exact", "sampled", "data" or "model".
    basis: str
    # Each probability is this near the truth with 99.9% confidence. The paper's model promises nothing.
    margin: float | None
    samples: int | None
    mean_error: float | None  # of the magnitude
    bias: float | None
    worst_error: int  # never passed; where `exact`, also reached


@dataclass(frozen=True, kw_only=True, eq=False)
class Analysis:
    """The answer for one choice of dropped bits and one alpha."""

    question: Question
    drop: str
    alpha: int
    method: str
    # Outputs that compute alike share one entry, named after the first of them.
    distinct: list[OutputError]
    places: list[int]

    @cached_property
    def outputs(self) -> list[OutputError]:
        return [OutputError(**fields) for fields in self.json()["outputs"]]

    @property
    def mean_classes(self) -> list[float]:
        classes = np.array([(each.precise, each.acceptable, each.unacceptable) for each in self.distinct])
        return classes[self.places].mean(0).tolist()

    def json(self) -> dict[str, Any]:
        named = zip(self.question.trace.signature.output_names, self.places, strict=True)
        outputs = [vars(self.distinct[place]) | {"name": name} for name, place in named]
        return {"method": self.method, "drop": self.drop, "alpha": self.alpha, "outputs": outputs}


def analyze(kernel: Kernel | str | Path, drop: Drop, alpha: float, **options: Any) -> Analysis:
    """The error classes of a kernel or a kernel's file. The options are those of `sweep`."""
    return sweep(kernel, [drop], [alpha], **options)[0]


def sweep(
    kernel: Kernel | str | Path,
    drops: Sequence[Drop] | None = None,
    alphas: Sequence[float] | None = None,
    *,
    method: str = "best",
    given: Mapping[str, str] | Sequence[str] = (),
    data: object = None,
    samples: int | None = None,
    seed: int = 0,
) -> list[Analysis]:
    """An analysis for each drop and, within it, each alpha. All the alphas cost about as much as one.

    By default, as in the paper, alpha doubles from 1 to 2^(output bits / 2), and the drop grows from 1
    until most results are unacceptable at the last alpha. `data` is a file, an array or a data frame.
    """
    check_choice("method", method, METHODS)
    check_range("samples", samples, 1, 1 << 40)
    check_range("seed", seed, 0, 2**32 - 1)
    if method == "paper" and data is not None:
        raise InputError("--data does not apply to --method paper, whose inputs are uniform")
    if samples is not None and (method == "paper" or data is not None):
        raise InputError("--samples does not apply with --data or --method paper")
    trace = (read(Path(kernel)) if isinstance(kernel, str | Path) else kernel).trace
    limits = _whole_alphas(trace, alphas)
    evidence = parse_evidence(trace, given)
    codes = None
    if data is not None:
        from axcgen.data.reading import load_samples

        codes = trace.signature.encode(
            load_samples(data, features=trace.signature.features, need_labels=False)
        )
    most = max(1, min(each.bits - each.signed for each in trace.signature.parameters))
    analyses: list[Analysis] = []
    for drop in range(1, most + 1) if drops is None else drops:
        label = ",".join(drop) if isinstance(drop, list | tuple) else str(drop)
        question = Question(
            trace=trace,
            drops=parse_drops(trace, drop),
            alphas=limits,
            evidence=evidence,
            samples=samples or DEFAULT_SAMPLES,
            seed=seed,
        )
        if method == "simulate" and samples is None:
            question = replace(question, samples=default_samples(question))
        # What evidence means depends on alpha.
        for each in [replace(question, alphas=(alpha,)) for alpha in limits] if evidence else [question]:
            analyses += _answer(each, label, method, codes)
        if drops is None and analyses[-1].mean_classes[2] > 0.5:
            break
    return analyses


def _whole_alphas(trace: Trace, alphas: Sequence[float] | None) -> tuple[int, ...]:
    if alphas is None:
        bits = max(trace.graph.nodes[at].bits for at in trace.graph.outputs.tolist())
        return tuple(1 << power for power in range(-(-bits // 2) + 1))
    for alpha in alphas:
        check_range("alpha", alpha, 0)
    return tuple(math.floor(min(alpha, LARGEST_ERROR - 1)) for alpha in alphas)


def _answer(question: Question, label: str, method: str, codes: np.ndarray | None) -> list[Analysis]:
    roots, places = question.distinct_outputs
    bounds = worst_errors(question, roots)
    # For each alpha: the figures, and the alpha's position in them.
    by_alpha: list[tuple[list[Figures], int]]
    if method == "paper":
        from axcgen.kernels.analysis.bayesian import paper_figures

        by_alpha = [(figures, 0) for figures in paper_figures(question, roots)]
    else:
        if method == "simulate" or codes is not None:
            figures = simulated_figures(question, codes)
            bounds, places = [bounds[place] for place in places], list(range(len(places)))
        else:
            figures = best_figures(question, roots)
        by_alpha = [(figures, at) for at in range(len(question.alphas))]
    names = [question.trace.signature.output_names[at] for at in np.unique(places, return_index=True)[1]]
    return [
        Analysis(
            question=question,
            drop=label,
            alpha=alpha,
            method=method,
            distinct=[_output_error(*each, at) for each in zip(names, figures, bounds, strict=True)],
            places=places,
        )
        for alpha, (figures, at) in zip(question.alphas, by_alpha, strict=True)
    ]


def _output_error(name: str, figures: Figures, bound: int, alpha_index: int) -> OutputError:
    precise, acceptable, unacceptable = figures.classes(alpha_index)
    return OutputError(
        name=name,
        precise=precise,
        acceptable=acceptable,
        unacceptable=unacceptable,
        exact=figures.basis == "exact",
        basis=figures.basis,
        margin=figures.margin(alpha_index),
        samples=figures.samples,
        mean_error=figures.mean_error,
        bias=figures.bias,
        worst_error=bound if figures.worst_error is None else figures.worst_error,
    )
