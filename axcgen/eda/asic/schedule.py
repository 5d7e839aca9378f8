"""A netlist's gates, memory ports and flip-flops, in an order in which each can be evaluated once."""

from typing import NamedTuple

import numpy as np
from numba import njit

from axcgen.eda.asic.library import MAX_INPUTS, Output
from axcgen.eda.asic.netlist import LOW, Netlist
from axcgen.errors import ToolError


class Gates(NamedTuple):
    """One entry for each output pin of a cell."""

    inputs: np.ndarray  # gates x MAX_INPUTS nets, padded with LOW
    output: np.ndarray
    truth: np.ndarray
    kind: np.ndarray  # an index into `Schedule.kinds`

    def take(self, rows: np.ndarray) -> "Gates":
        return Gates(*(column[rows] for column in self))


class Schedule(NamedTuple):
    kinds: list[Output]
    flip_flops: Gates
    logic: Gates  # each after those that feed it
    # For each read port, in the order of evaluation: its memory, its number, and the gates before it.
    reads: list[tuple[int, int, int]]


def schedule(netlist: Netlist) -> Schedule:
    kinds: list[Output] = []
    clocked: list[bool] = []
    tables = [np.zeros((0, MAX_INPUTS + 2), np.uint32)]
    for used in netlist.instances:
        for nets, output in zip(used.outputs.T, used.cell.outputs, strict=True):
            table = np.full((len(nets), MAX_INPUTS + 2), LOW, np.uint32)
            table[:, : used.inputs.shape[1]], table[:, -2], table[:, -1] = used.inputs, nets, len(kinds)
            tables.append(table)
            kinds.append(output)
            clocked.append(used.cell.clocked)
    table = np.concatenate(tables)
    truths = np.array([kind.truth for kind in kinds], np.uint64)
    gates = Gates(table[:, :-2], table[:, -2], truths[table[:, -1]], table[:, -1])
    is_flip_flop = np.array(clocked, bool)[gates.kind]
    logic = gates.take(~is_flip_flop)

    # A read port is one more node of the graph, between its address and its data.
    ports = [(at, port) for at, memory in enumerate(netlist.memories) for port in range(len(memory.reads))]
    edges = [np.stack([logic.inputs.ravel(), logic.output.repeat(MAX_INPUTS)], 1).astype(np.int64)]
    for node, (at, port) in enumerate(ports, netlist.net_count):
        address, data = netlist.memories[at].reads[port]
        edges.append(np.array([(net, node) for net in address] + [(node, net) for net in data], np.int64))
    pairs = np.concatenate(edges)
    pairs = pairs[np.argsort(pairs[:, 0])]
    nodes = netlist.net_count + len(ports)
    levels = _levels(np.searchsorted(pairs[:, 0], np.arange(nodes + 1)), pairs[:, 1].copy())
    if levels.min() < 0:
        raise ToolError("the circuit has a combinational loop")

    logic = logic.take(np.argsort(levels[logic.output], kind="stable"))
    port_levels = levels[netlist.net_count :]
    before = np.searchsorted(levels[logic.output], port_levels)
    reads = [(ports[at][0], ports[at][1], int(before[at])) for at in np.argsort(port_levels, kind="stable")]
    return Schedule(kinds, gates.take(is_flip_flop), logic, reads)


@njit(cache=True, nogil=True)
def _levels(starts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The longest path to each node, or -1 for one behind a loop."""
    nodes = len(starts) - 1
    waiting = np.zeros(nodes, np.int64)
    for target in targets:
        waiting[target] += 1
    levels = np.empty(nodes, np.int64)
    queue = np.empty(nodes, np.int64)
    queued = 0
    for node in range(nodes):
        levels[node] = -1
        if waiting[node] == 0:
            levels[node], queue[queued] = 0, node
            queued += 1
    done = 0
    while done < queued:
        node = queue[done]
        done += 1
        for edge in range(starts[node], starts[node + 1]):
            target = targets[edge]
            waiting[target] -= 1
            if waiting[target] == 0:
                levels[target], queue[queued] = levels[node] + 1, target
                queued += 1
    return levels
