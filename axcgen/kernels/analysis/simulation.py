"""The plain reference: the whole kernel runs twice in NumPy, on random inputs or on the user's."""

from collections.abc import Iterator

import numpy as np

from axcgen.kernels.analysis.question import Figures, Question, impossible_evidence
from axcgen.kernels.reference import evaluate

_VALUES_AT_ONCE = 1 << 24


def simulated_figures(question: Question, codes: np.ndarray | None) -> list[Figures]:
    graph = question.trace.graph
    outputs = graph.outputs.tolist()
    roots = [*outputs, *question.evidence]
    kept_bits = -1 << np.array(question.drops, np.int64)[:, None]
    at_most = np.zeros((len(outputs), len(question.thresholds)), np.int64)
    sums = np.zeros((len(outputs), 2))
    kept = 0
    for inputs in _batches(question, codes):
        errors = np.empty((len(roots), inputs.shape[1]), np.int64)
        both = zip(evaluate(graph, inputs, roots), evaluate(graph, inputs & kept_bits, roots), strict=True)
        for row, (exact, rough) in zip(errors, both, strict=True):
            np.subtract(exact, rough, out=row)
        for at, node in enumerate(question.evidence, len(outputs)):
            least, most = question.allowed_errors(node)
            errors = errors[:, (least <= np.abs(errors[at])) & (np.abs(errors[at]) <= most)]
        errors = errors[: len(outputs)]
        magnitudes = np.abs(errors)
        kept += errors.shape[1]
        for column, threshold in enumerate(question.thresholds):
            at_most[:, column] += np.count_nonzero(magnitudes <= threshold, axis=1)
        sums += np.stack([magnitudes.sum(1, np.float64), errors.sum(1, np.float64)], 1)
    if not kept:
        raise impossible_evidence()
    basis = "sampled" if codes is None else "data"
    return [
        Figures(shares=counts / kept, basis=basis, samples=kept, mean_error=mean, bias=bias)
        for counts, (mean, bias) in zip(at_most, (sums / kept).tolist(), strict=True)
    ]


def default_samples(question: Question) -> int:
    """Fewer for a large kernel, so that the reference takes seconds and not hours."""
    return min(question.samples, max(1024, (1 << 28) // len(question.trace.graph.nodes)))


def _batches(question: Question, codes: np.ndarray | None) -> Iterator[np.ndarray]:
    """Inputs x samples."""
    graph = question.trace.graph
    size = min(1 << 15, max(64, _VALUES_AT_ONCE // (graph.input_count + 3 * len(graph.outputs))))
    rng = np.random.default_rng(question.seed)
    total = question.samples if codes is None else len(codes)
    for start in range(0, total, size):
        if codes is not None:
            yield np.ascontiguousarray(codes[start : start + size].T)
            continue
        count = min(size, total - start)
        yield np.concatenate(
            [
                rng.integers(each.low, each.high + 1, (int(np.prod(each.shape)), count))
                for each in question.trace.signature.parameters
            ]
        )
