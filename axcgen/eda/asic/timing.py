"""Static timing from the library's tables, with an ideal clock, ideal inputs and no wires."""

from typing import NamedTuple

import numpy as np
from numba import njit

from axcgen.eda.asic.netlist import HIGH, LOW, Netlist
from axcgen.eda.asic.schedule import Schedule


class Timing(NamedTuple):
    delay: float  # of the longest path from an input or a register to an output or through a register's setup
    slews: np.ndarray  # of each net, rising and falling


def analyse_timing(netlist: Netlist, order: Schedule) -> Timing:
    """Paths end at a memory's ports and start again at its data: its access time is not known."""
    tables, loads = netlist.library.tables, netlist.loads()
    arcs = np.array([arc for kind in order.kinds for arc in kind.arcs], np.int64).reshape(-1, 5)
    first_arc = np.cumsum([0, *(len(kind.arcs) for kind in order.kinds)])
    arrivals, slews = np.zeros((2, netlist.net_count, 2))
    arrivals[[LOW, HIGH]] = -np.inf
    for gates in (order.flip_flops, order.logic):
        _propagate(gates.inputs, gates.output, gates.kind, first_arc, arcs, tables, loads, arrivals, slews)
    delay = arrivals.max(initial=0)
    for used in netlist.instances:
        for pin, edge, table in used.cell.setups:
            nets = used.inputs[:, pin]
            setups = look_up(tables, table, np.zeros(len(nets)), slews[nets, edge])
            delay = max(delay, (arrivals[nets, edge] + setups).max())
    return Timing(float(delay), slews)


@njit(cache=True, nogil=True)
def look_up(tables: np.ndarray, table: int, slews: np.ndarray, loads: np.ndarray) -> np.ndarray:
    values = np.empty(len(slews))
    for at in range(len(slews)):
        values[at] = _interpolate(tables, table, slews[at], loads[at])
    return values


@njit(cache=True, nogil=True)
def _propagate(
    inputs: np.ndarray,
    outputs: np.ndarray,
    kinds: np.ndarray,
    first_arc: np.ndarray,
    arcs: np.ndarray,
    tables: np.ndarray,
    loads: np.ndarray,
    arrivals: np.ndarray,
    slews: np.ndarray,
) -> None:
    for gate in range(len(outputs)):
        output = outputs[gate]
        for arc in range(first_arc[kinds[gate]], first_arc[kinds[gate] + 1]):
            net, cause, edge = inputs[gate, arcs[arc, 0]], arcs[arc, 1], arcs[arc, 2]
            slew, load = slews[net, cause], loads[output, edge]
            arrival = arrivals[net, cause] + _interpolate(tables, arcs[arc, 3], slew, load)
            arrivals[output, edge] = max(arrivals[output, edge], arrival)
            slews[output, edge] = max(slews[output, edge], _interpolate(tables, arcs[arc, 4], slew, load))


@njit(cache=True, nogil=True)
def _interpolate(tables: np.ndarray, table: int, slew: float, load: float) -> float:
    """Bilinear, and linear beyond the table's edges."""
    rows, columns = int(tables[table]), int(tables[table + 1])
    row, down = _locate(tables, table + 2, rows, slew)
    column, across = _locate(tables, table + 2 + rows, columns, load)
    corner = table + 2 + rows + columns + row * columns + column
    below, right = (columns if rows > 1 else 0), (1 if columns > 1 else 0)
    upper = tables[corner] * (1 - across) + tables[corner + right] * across
    lower = tables[corner + below] * (1 - across) + tables[corner + below + right] * across
    return upper * (1 - down) + lower * down


@njit(cache=True, nogil=True)
def _locate(tables: np.ndarray, axis: int, size: int, value: float) -> tuple[int, float]:
    if size == 1:
        return 0, 0.0
    at = 0
    while at < size - 2 and value > tables[axis + at + 1]:
        at += 1
    return at, (value - tables[axis + at]) / (tables[axis + at + 1] - tables[axis + at])
