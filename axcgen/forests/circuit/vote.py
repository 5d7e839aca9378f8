"""Adding the trees' votes and finding the first highest score, one pipeline stage a level."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Value

from axcgen.forests.circuit.wires import Bounded, Pipeline, named


def levels(count: int) -> int:
    """The depth of a balanced tree that joins `count` things in pairs."""
    return (max(count, 1) - 1).bit_length()


def add_up(
    m: Module, pipeline: Pipeline, columns: list[list[Bounded]], depth: int, carried: Sequence[Value]
) -> tuple[list[Bounded], list[Value]]:
    """Each column's sum after `depth` stages, and `carried`, delayed to match."""
    carried = list(carried)
    for level in range(depth):
        for at, terms in enumerate(columns):
            terms = sorted(terms, key=lambda term: term.most)
            sums = terms[len(terms) // 2 * 2 :]
            for pair, (a, b) in enumerate(zip(terms[::2], terms[1::2], strict=False)):
                most = a.most + b.most
                total = named(m, f"sum_{at}_{level}_{pair}", a.value + b.value, most.bit_length())
                sums.append(Bounded(total, most))
            columns[at] = sums
        delayed = iter(pipeline.end_stage(m, [term.value for terms in columns for term in terms] + carried))
        columns = [[Bounded(next(delayed), term.most) for term in terms] for terms in columns]
        carried = list(delayed)
    return [terms[0] if terms else Bounded(Const(0, 1), 0) for terms in columns], carried


def earliness(m: Module, name: str, votes: Sequence[Value]) -> Value:
    """The number of trees from the first whose vote isn't zero to the end, or 0 if there is none."""
    found = [(vote.any(), Const(len(votes) - tree)) for tree, vote in enumerate(votes)]
    while len(found) > 1:
        pairs = zip(found[::2], found[1::2], strict=False)
        found = [(a | b, Mux(a, first, second)) for (a, first), (b, second) in pairs] + found[
            len(found) // 2 * 2 :
        ]
    return named(m, name, Mux(found[0][0], found[0][1], 0))


def first_maximum(
    m: Module, pipeline: Pipeline, scores: Sequence[Value], carried: Sequence[Value]
) -> tuple[Value, list[Value]]:
    """The index of the first highest score after `levels(len(scores))` stages, and `carried`."""
    best, carried = list(scores), list(carried)
    indices: list[Value] = [Const(0, 0)] * len(best)
    for level in range(levels(len(scores))):
        winners, their_indices = [], []
        for at in range(0, len(best) - 1, 2):
            name = f"round_{level}_{at // 2}"
            second_wins = named(m, f"{name}_second_wins", best[at + 1] > best[at])
            index = Cat(
                Mux(second_wins, indices[at + 1], indices[at])[:level] if level else Cat(), second_wins
            )
            their_indices.append(named(m, f"{name}_class", index))
            if len(best) > 2:
                winners.append(named(m, f"{name}_score", Mux(second_wins, best[at + 1], best[at])))
        if len(best) % 2:
            winners.append(best[-1])
            their_indices.append(indices[-1])
        delayed = pipeline.end_stage(m, [*winners, *their_indices, *carried])
        best, delayed = delayed[: len(winners)], delayed[len(winners) :]
        indices, carried = delayed[: len(their_indices)], delayed[len(their_indices) :]
    return indices[0], carried
