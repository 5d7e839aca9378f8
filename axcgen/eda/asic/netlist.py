"""A mapped, flat netlist as arrays of net numbers, read from the BLIF that Yosys writes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np

from axcgen.eda.asic.library import Cell, Library
from axcgen.errors import ToolError

LOW, HIGH = 0, 1  # the constant nets


@dataclass(frozen=True)
class Instances:
    """All the uses of one cell, a row each."""

    cell: Cell
    inputs: np.ndarray
    outputs: np.ndarray
    parts: np.ndarray


@dataclass(frozen=True)
class Memory:
    """Reads are asynchronous, since their registers are among the cells. Ports hold lists of nets."""

    content: np.ndarray  # words x bits
    reads: list[tuple[list[int], list[int]]]  # address, data
    writes: list[tuple[list[int], list[int], list[int]]]  # address, data, an enable for each bit
    part: int


@dataclass(frozen=True)
class Netlist:
    library: Library
    net_count: int
    ports: dict[str, np.ndarray]
    outputs: np.ndarray  # the nets of all output ports
    instances: list[Instances]
    memories: list[Memory]

    def loads(self) -> np.ndarray:
        """The pin capacitance on each net, rising and falling."""
        loads = np.zeros((self.net_count, 2))
        for used in self.instances:
            for nets, capacitance in zip(used.inputs.T, used.cell.capacitances, strict=True):
                np.add.at(loads, nets, capacitance)
        return loads


def read_netlist(lines: Iterable[str], library: Library, parts: Mapping[str, int]) -> Netlist:
    """`parts` numbers the top module's instances; whatever is outside them gets the next number."""
    numbers = count(2)
    nets: dict[str, int] = defaultdict(numbers.__next__, {"$false": LOW, "$undef": LOW, "$true": HIGH})
    port_names: dict[str, list[str]] = {".inputs": [], ".outputs": []}
    aliases: dict[str, str] = {}
    rows: dict[str, list[list[int]]] = defaultdict(list)
    memories: list[tuple[dict[str, str], dict[str, str], list[int]]] = []
    row: list[int] = []
    for line in lines:
        keyword, *words = line.split() or [""]
        if keyword == ".subckt":
            pins = dict(word.split("=", 1) for word in words[1:])
            if words[0] == "$mem_v2":
                memories.append((pins, {}, row := []))
            elif cell := library.cells.get(words[0]):
                row = [nets[pins.get(pin, "$false")] for pin in cell.inputs]
                row += [nets[pins[pin.name]] if pin.name in pins else next(numbers) for pin in cell.outputs]
                rows[cell.name].append(row)
            else:
                raise ToolError(f"Yosys left a {words[0]} cell, which is no gate of the library")
        elif keyword == ".cname":
            row.append(parts.get(words[0].partition(".")[0], len(parts)))
        elif keyword == ".param" and memories and row is memories[-1][2]:
            memories[-1][1][words[0]] = "".join(words[1:])
        elif keyword == ".conn":
            aliases[words[1]] = words[0]
        elif keyword in port_names:
            port_names[keyword] += words

    ports = defaultdict(list)
    for name in port_names[".inputs"] + port_names[".outputs"]:
        ports[name.partition("[")[0]].append(nets[_resolved(name, aliases)])
    outputs = [nets[_resolved(name, aliases)] for name in port_names[".outputs"]]
    instances = []
    for name, table in rows.items():
        cell, array = library.cells[name], np.array(table, np.int32)
        inputs = len(cell.inputs)
        instances.append(Instances(cell, array[:, :inputs], array[:, inputs:-1], array[:, -1]))
    stores = [
        _memory({pin: nets[net] for pin, net in pins.items()}, sizes, part)
        for pins, sizes, (part,) in memories
    ]
    arrays = {name: np.array(bits, np.int32) for name, bits in ports.items()}
    return Netlist(library, next(numbers), arrays, np.array(outputs, np.int32), instances, stores)


def _resolved(name: str, aliases: Mapping[str, str]) -> str:
    while name in aliases:
        name = aliases[name]
    return name


def _memory(pins: Mapping[str, int], parameters: Mapping[str, str], part: int) -> Memory:
    words, width, address_bits, reads, writes = (
        int(parameters[name], 2) for name in ("SIZE", "WIDTH", "ABITS", "RD_PORTS", "WR_PORTS")
    )

    def bus(name: str, port: int, size: int) -> list[int]:
        return [pins.get(f"{name}[{port * size + bit}]", pins.get(name, LOW)) for bit in range(size)]

    initial = np.frombuffer(parameters["INIT"].encode(), np.uint8)[::-1] == ord("1")
    return Memory(
        np.resize(initial, (words, width)).astype(np.uint8),
        [(bus("RD_ADDR", at, address_bits), bus("RD_DATA", at, width)) for at in range(reads)],
        [
            (bus("WR_ADDR", at, address_bits), bus("WR_DATA", at, width), bus("WR_EN", at, width))
            for at in range(writes)
        ],
        part,
    )
