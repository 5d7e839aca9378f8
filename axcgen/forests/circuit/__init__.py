"""A forest in Amaranth: shared comparators, then trees, then the vote. One row a clock."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from axcgen.design import Circuit
from axcgen.eda.streams import beat_stream, lockstep, whole_bytes
from axcgen.errors import InputError
from axcgen.forests.circuit.comparators import add_comparators, at_least, needed_cuts
from axcgen.forests.circuit.tables import add_tables, level_name
from axcgen.forests.circuit.trees import add_tree
from axcgen.forests.circuit.vote import add_up, earliness, first_maximum, levels
from axcgen.forests.circuit.wires import Bounded, Pipeline, named
from axcgen.forests.design import LEAF, Forest
from axcgen.options import CircuitOptions

DEFAULT_PIPELINE = 1


def forest_circuit(forest: Forest, options: CircuitOptions) -> Circuit:
    if options.macs is not None or options.dsp:
        raise InputError("--macs and --dsp apply to networks, not to tree ensembles")
    if options.bare and options.pipeline:
        raise InputError("--bare is combinational, so it takes no --pipeline")
    core = ForestCore(forest, options)
    manifest: dict[str, Any] = {
        "input_bits": forest.word.bits,
        "output_bits": core.output_bits,
        "beats_per_sample": 1,
        "latency": core.latency,
        "max_pipeline": len(core.delays),
        "classes": list(forest.classes),
        "features": forest.word.manifest(),
        "read_bytes": _read_bytes(forest),
    }
    if options.scores:
        manifest["scores"] = {"lsb": core.scores_lsb, "bits": core.score_bits}
    # Synthesis would flatten the tables and find a worse mapping than the one that was learned.
    kept = tuple(f"trees.{level_name(level + 1)}" for level in range(core.table_levels))
    return Circuit(core=core, manifest=manifest, kept=kept)


def logic_depth(forest: Forest) -> int:
    """An estimate of the LUTs on the longest path without pipeline registers."""
    return round(sum(_stage_delays(forest, _Ballot.of(forest, False))))


@dataclass(frozen=True)
class _Ballot:
    """What the trees put out. Column c adds up to `offsets[c]` plus each tree's unsigned entry.

    There is a column for each class, unless one will do: a lone tree's class, or the margin of two.
    """

    kind: str  # "scores", "class" or "margin"
    trees: list[np.ndarray]  # leaves x columns
    offsets: list[int]

    @classmethod
    def of(cls, forest: Forest, needs_scores: bool) -> "_Ballot":
        spans = zip(forest.roots, [*forest.roots[1:], len(forest.test)], strict=True)
        trees = [forest.votes[forest.link[a:b][forest.test[a:b] == LEAF]] for a, b in spans]
        kind, offsets = "scores", forest.bias
        if forest.earliest_vote_wins:
            return cls(kind, trees, offsets.tolist())
        if len(trees) == 1 and not needs_scores:
            return cls("class", [(trees[0] + offsets).argmax(axis=1)[:, None]], [0])
        if len(offsets) == 2 and not needs_scores:
            kind, trees, offsets = "margin", [np.diff(votes) for votes in trees], np.diff(offsets)
        offsets = offsets + sum(votes.min(axis=0) for votes in trees)
        trees = [votes - votes.min(axis=0) for votes in trees]
        if kind == "margin":
            # Hard votes differ by two, so that half the margin decides as well.
            step = max(int(np.gcd.reduce(np.concatenate(trees), axis=None)), 1)
            trees, offsets = [votes // step for votes in trees], -(-offsets // step)
        return cls(kind, trees, offsets.tolist())

    @property
    def sum_levels(self) -> int:
        return levels(int(np.sum([votes.any(axis=0) for votes in self.trees], axis=0).max()))


def _table_levels(forest: Forest) -> int:
    return 0 if forest.tables is None else int(forest.tables.levels(len(forest.cut)).max())


def _stage_delays(forest: Forest, ballot: _Ballot) -> list[float]:
    """Roughly in LUTs: input, comparators, tables, trees, sums, offsets, then the decision."""
    widest = max((forest.word.columns[feature].bits for feature in set(forest.feature.tolist())), default=0)
    comparators = 0.1 if not widest else 2.0 if widest <= 8 else 3.0
    trees = 1 + levels(max(map(len, ballot.trees))) * 0.7
    if forest.tables is not None:
        trees = 1.0 if len(forest.classes).bit_count() > 1 else 0.1
    decision = {"class": [], "margin": [1.5], "scores": [0.5] + [3.0] * levels(len(forest.classes))}
    tables = [1.0] * _table_levels(forest)
    return [0.1, comparators, *tables, trees, *[1.5] * ballot.sum_levels, *decision[ballot.kind]]


class ForestCore(wiring.Component):
    """Answers with the class index in the low byte or bytes, and above it the scores if asked for."""

    def __init__(self, forest: Forest, options: CircuitOptions) -> None:
        self._forest, self._options = forest, options
        self._ballot = ballot = _Ballot.of(forest, options.scores)
        self.latency = (
            0 if options.bare else DEFAULT_PIPELINE if options.pipeline is None else options.pipeline
        )

        self.table_levels, self.delays = _table_levels(forest), _stage_delays(forest, ballot)
        self._tie_factor = len(forest.roots) + 1 if forest.earliest_vote_wins else 1
        highest = int((np.sum([votes.max(axis=0) for votes in ballot.trees], axis=0) + ballot.offsets).max())
        extremes = (min(ballot.offsets) * self._tie_factor, (highest + 1) * self._tie_factor - 1)
        self.score_bits = max(value.bit_length() for value in extremes) + 1
        self.scores_lsb = whole_bytes(levels(len(forest.classes)))
        self.output_bits = whole_bytes(
            self.scores_lsb + options.scores * self.score_bits * len(forest.classes)
        )

        if options.bare:
            super().__init__({"x": In(forest.word.bits), "y": Out(self.output_bits)})
        else:
            super().__init__(
                {"i": In(beat_stream(forest.word.bits)), "o": Out(beat_stream(self.output_bits))}
            )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if self._options.bare:
            row, answer, advance = self.x, self.y, Signal()
        else:
            row, answer = self.i.payload.data, self.o.payload.data
            advance = lockstep(m, self.i, self.o, self.latency)
        pipeline = Pipeline(self.delays, self.latency, advance)
        m.submodules.comparators = comparators = Module()
        m.submodules.trees = trees = Module()
        m.submodules.vote = vote = Module()
        outcomes = self._compare(comparators, pipeline, row)
        signals = dict(enumerate(outcomes))
        if self._forest.tables is not None:
            signals = add_tables(trees, pipeline, self._forest, outcomes)
        columns = self._descend(trees, pipeline, signals)
        index, scores = self._decide(vote, pipeline, columns)
        m.d.comb += answer.eq(Cat(index, Const(0, self.scores_lsb - len(index)), *scores))
        return m

    def _compare(self, m: Module, pipeline: Pipeline, row: Value) -> list[Value]:
        """The comparators' outcomes, then the bits that tables read."""
        word, tables = self._forest.word, self._forest.tables
        used = sorted({*self._forest.feature.tolist(), *self._forest.bits_read()})
        codes = [
            named(m, f"x{at}", row[word.lsbs[at] : word.lsbs[at] + word.columns[at].bits]) for at in used
        ]
        delayed = dict(zip(used, pipeline.end_stage(m, codes), strict=True))
        outcomes = add_comparators(m, self._forest, delayed)
        if tables is not None:
            places = zip(tables.bit_feature.tolist(), tables.bit_place.tolist(), strict=True)
            # Without the `any`, which leaves no logic, the tables' ports would be numbered and not named.
            outcomes += [
                named(m, f"x{feature}_bit_{bit}", delayed[feature][bit].any()) for feature, bit in places
            ]
        return pipeline.end_stage(m, outcomes)

    def _descend(self, m: Module, pipeline: Pipeline, outcomes: dict[int, Value]) -> list[list[Bounded]]:
        """For each column of the ballot, every tree's entry."""
        forest = self._forest
        results = []
        for tree, (root, leaves) in enumerate(zip(forest.roots.tolist(), self._ballot.trees, strict=True)):
            nodes = slice(root, root + 2 * len(leaves) - 1)
            results.append(
                add_tree(m, f"tree_{tree}", forest.test[nodes], forest.link[nodes] - root, outcomes, leaves)
            )
        columns = list(zip(*results, strict=True))
        delayed = iter(pipeline.end_stage(m, [entry.value for column in columns for entry in column]))
        return [[Bounded(next(delayed), entry.most) for entry in column] for column in columns]

    def _decide(
        self, m: Module, pipeline: Pipeline, columns: list[list[Bounded]]
    ) -> tuple[Value, list[Value]]:
        ballot = self._ballot
        if ballot.kind == "class":
            return columns[0][0].value, []
        firsts = []
        if self._forest.earliest_vote_wins:
            firsts = [
                earliness(m, f"earliness_{at}", [e.value for e in column])
                for at, column in enumerate(columns)
            ]
        terms = [[entry for entry in column if entry.most] for column in columns]
        sums, firsts = add_up(m, pipeline, terms, ballot.sum_levels, firsts)
        if ballot.kind == "margin":
            second_wins = named(m, "second_wins", at_least(sums[0].value, 1 - ballot.offsets[0]))
            return pipeline.end_stage(m, [second_wins])[0], []

        # Scores less the lowest offset are unsigned, and narrower to compare.
        lowest = min(ballot.offsets)
        raised = []
        for at, (total, offset) in enumerate(zip(sums, ballot.offsets, strict=True)):
            value, most = (
                total.value + (offset - lowest) if offset > lowest else total.value,
                total.most + offset - lowest,
            )
            if firsts:
                value, most = value * self._tie_factor + firsts[at], (most + 1) * self._tie_factor - 1
            raised.append(named(m, f"total_{at}", value, max(most.bit_length(), 1)))
        scores = []
        for at, total_value in enumerate(raised if self._options.scores else []):
            scores.append(Signal(signed(self.score_bits), name=f"score_{at}"))
            m.d.comb += scores[-1].eq(total_value + lowest * self._tie_factor)
        delayed = pipeline.end_stage(m, [*raised, *scores])
        return first_maximum(m, pipeline, delayed[: len(raised)], delayed[len(raised) :])


def _read_bytes(forest: Forest) -> list[int]:
    """The bytes of the input word that can change the answer."""
    read: set[int] = set()
    directly = forest.bits_read()
    for feature in {*forest.feature.tolist(), *directly}:
        lsb, bits = forest.word.lsbs[feature], forest.word.columns[feature].bits
        ends = [(cut & -cut).bit_length() - 1 for cut in needed_cuts(forest, feature) if cut]
        ignored = min([*ends, directly.get(feature, bits)])
        if ignored < bits:
            read.update(range((lsb + ignored) // 8, (lsb + bits - 1) // 8 + 1))
    return sorted(read)
