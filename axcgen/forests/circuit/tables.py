"""A forest's look-up tables, a module and a pipeline stage for each level."""

import numpy as np
from amaranth.hdl import Cat, Const, Module, Value

from axcgen.forests.circuit.wires import Pipeline, named
from axcgen.forests.design import LEAF, NO_INPUT, Forest


def level_name(level: int) -> str:
    return f"level_{level}"


def add_tables(m: Module, pipeline: Pipeline, forest: Forest, sources: list[Value]) -> dict[int, Value]:
    """The signals that the trees test, from the comparators and bits in `sources`."""
    tables = forest.tables
    assert tables is not None
    levels = tables.levels(len(forest.cut))
    last_read = np.zeros(len(levels), np.int64)
    for inputs, level in zip(tables.inputs, levels[len(sources) :], strict=True):
        np.maximum.at(last_read, inputs[inputs != NO_INPUT], level)
    last_read[forest.test[forest.test != LEAF]] = levels.max() + 1

    signals = dict(enumerate(sources))
    for level in range(1, levels.max() + 1):
        m.submodules[level_name(level)] = luts = Module()
        for signal in np.flatnonzero(levels == level).tolist():
            table = signal - len(sources)
            entry = Cat(signals[source] for source in tables.inputs[table].tolist() if source != NO_INPUT)
            contents = Const(int(tables.contents[table]), 1 << len(entry))
            signals[signal] = named(luts, f"table_{table}", contents.bit_select(entry, 1))
        onward = [signal for signal in signals if last_read[signal] > level]
        signals = dict(
            zip(onward, pipeline.end_stage(m, [signals[signal] for signal in onward]), strict=True)
        )
    return signals
