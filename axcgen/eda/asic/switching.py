"""Runs real samples through the mapped gates, a clock cycle at a time, and counts each net's toggles."""

from typing import NamedTuple

import numpy as np
from numba import njit

from axcgen.eda.asic.netlist import HIGH, LOW, Netlist
from axcgen.eda.asic.schedule import Gates, Schedule
from axcgen.eda.deadline import Deadline
from axcgen.errors import ToolError

_RESET_CYCLES = 2
_GATES_PER_CALL = 200_000_000  # between two chances to stop


class Switching(NamedTuple):
    toggles: np.ndarray  # of each net's settled value: glitches are not counted
    answers: np.ndarray  # samples x bytes


class _Memories(NamedTuple):
    bits: np.ndarray
    # A row for each port: its first entry of `nets`, address bits, width, words, first entry of `bits`,
    # and for a read port the gates before it. `nets` holds its address, then data, then enables.
    reads: np.ndarray
    writes: np.ndarray
    nets: np.ndarray


class _Streams(NamedTuple):
    beats: np.ndarray  # beats x bits
    answers: np.ndarray  # samples x bits
    input_nets: np.ndarray
    output_nets: np.ndarray
    controls: np.ndarray  # the nets rst, s_axis_tvalid, s_axis_tready and m_axis_tvalid
    progress: np.ndarray  # cycles run, beats taken, answers given


def simulate_gates(
    netlist: Netlist, order: Schedule, beats: np.ndarray, samples: int, max_cycles: int, deadline: Deadline
) -> Switching:
    """Feeds the beats back to back, from reset until the last answer."""
    ports = netlist.ports
    values = np.zeros(netlist.net_count + 2, np.uint8)
    values[HIGH] = 1
    if "x" in ports:  # a bare core is always ready, and answers at once
        source, sink, valid = ports["x"], ports["y"], netlist.net_count
        controls = [valid + 1, valid, HIGH, valid]
    else:
        source, sink = ports["s_axis_tdata"], ports["m_axis_tdata"]
        controls = [ports[name][0] for name in ("rst", "s_axis_tvalid", "s_axis_tready", "m_axis_tvalid")]
        values[ports["m_axis_tready"]] = 1
    answers, progress = np.zeros((samples, len(sink)), np.uint8), np.zeros(3, np.int64)
    bits = np.unpackbits(beats, 1, len(source), "little")
    streams = _Streams(bits, answers, source, sink, np.array(controls, np.int32), progress)
    memories = _memories(netlist, order)
    # Most libraries' gates have four inputs at most, and the time goes in fetching them.
    logic = order.logic
    if (logic.inputs[:, 4:] == LOW).all():
        logic = logic._replace(inputs=np.ascontiguousarray(logic.inputs[:, :4]))
    previous, toggles = values.copy(), np.zeros(len(values), np.uint32)
    while progress[2] < samples:
        deadline.check("the gate-level simulation")
        if progress[0] > max_cycles:
            raise ToolError(f"the mapped circuit gave {progress[2]} of {samples} answers, and then stopped")
        cycles = min(max_cycles, 1 + _GATES_PER_CALL // len(values))
        _run(logic, order.flip_flops, memories, streams, values, previous, toggles, cycles)
    return Switching(toggles[: netlist.net_count], np.packbits(answers, 1, "little"))


def _memories(netlist: Netlist, order: Schedule) -> _Memories:
    stores = netlist.memories
    starts = np.cumsum([0, *(memory.content.size for memory in stores)])
    nets: list[int] = []

    def row(at: int, buses: tuple[list[int], ...], before: int = 0) -> tuple[int, ...]:
        first = len(nets)
        nets.extend(net for bus in buses for net in bus)
        return first, len(buses[0]), len(buses[1]), len(stores[at].content), starts[at], before

    reads = [row(at, stores[at].reads[port], before) for at, port, before in order.reads]
    writes = [row(at, port) for at, memory in enumerate(stores) for port in memory.writes]
    return _Memories(
        np.concatenate([np.zeros(0, np.uint8), *(memory.content.ravel() for memory in stores)]),
        np.array(reads, np.int64).reshape(-1, 6),
        np.array(writes, np.int64).reshape(-1, 6),
        np.array(nets, np.uint32),
    )


@njit(cache=True, nogil=True)
def _run(
    logic: Gates,
    flip_flops: Gates,
    memories: _Memories,
    streams: _Streams,
    values: np.ndarray,
    previous: np.ndarray,
    toggles: np.ndarray,
    cycles: int,
) -> None:
    beats, answers, input_nets, output_nets, controls, progress = streams
    bits, reads, writes, nets = memories
    for _ in range(cycles):
        resetting = progress[0] < _RESET_CYCLES
        offering = not resetting and progress[1] < len(beats)
        values[controls[0]], values[controls[1]] = resetting, offering
        for bit in range(len(input_nets)):
            values[input_nets[bit]] = beats[min(progress[1], len(beats) - 1), bit]

        settled = 0
        for port in range(len(reads)):
            _evaluate(logic, settled, reads[port, 5], values, values)
            settled = reads[port, 5]
            word, data = _word(reads[port], nets, values), reads[port, 0] + reads[port, 1]
            for bit in range(reads[port, 2]):
                values[nets[data + bit]] = bits[word + bit] if word >= 0 else 0
        _evaluate(logic, settled, len(logic.output), values, values)
        for net in range(len(values)):
            toggles[net] += (values[net] ^ previous[net]) & (not resetting)
            previous[net] = values[net]

        progress[0] += 1
        progress[1] += offering and values[controls[2]] != 0
        if values[controls[3]] and not resetting:
            for bit in range(len(output_nets)):
                answers[progress[2], bit] = values[output_nets[bit]]
            progress[2] += 1
            if progress[2] == len(answers):
                return

        for port in range(len(writes)):
            word, data = _word(writes[port], nets, values), writes[port, 0] + writes[port, 1]
            for bit in range(writes[port, 2]):
                if word >= 0 and values[nets[data + writes[port, 2] + bit]]:
                    bits[word + bit] = values[nets[data + bit]]
        _evaluate(flip_flops, 0, len(flip_flops.output), previous, values)


@njit(cache=True, nogil=True)
def _evaluate(gates: Gates, start: int, stop: int, old: np.ndarray, new: np.ndarray) -> None:
    inputs, outputs, truths = gates.inputs, gates.output, gates.truth
    wide = inputs.shape[1] > 4
    for gate in range(np.uint64(start), np.uint64(stop)):  # unsigned, so that no index is checked for sign
        row = (
            old[inputs[gate, 0]]
            + 2 * old[inputs[gate, 1]]
            + 4 * old[inputs[gate, 2]]
            + 8 * old[inputs[gate, 3]]
        )
        if wide:
            row += 16 * old[inputs[gate, 4]] + 32 * old[inputs[gate, 5]]
        new[outputs[gate]] = truths[gate] >> np.uint64(row) & np.uint64(1)


@njit(cache=True, nogil=True)
def _word(port: np.ndarray, nets: np.ndarray, values: np.ndarray) -> int:
    """Where the addressed word starts, or -1 if there is none."""
    address = 0
    for bit in range(port[1]):
        address += np.int64(values[nets[port[0] + bit]]) << bit
    return port[4] + address * port[2] if address < port[3] else -1
