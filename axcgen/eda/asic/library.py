"""The gates and flip-flops of a Liberty library, in ns, pF, pJ and mW."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from axcgen.eda.asic.liberty import Group, evaluate, parse, pins_of
from axcgen.errors import InputError
from axcgen.hdl_templates import render

MAX_INPUTS = 6
RISE, FALL = 0, 1
_EDGES = ("rise", "fall")
_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
# Bit r of entry i is bit i of r: the columns of a truth table.
_COLUMNS = [sum(1 << row for row in range(64) if row >> at & 1) for at in range(MAX_INPUTS)]


@dataclass(frozen=True)
class Output:
    """A table is named by its offset in `Library.tables`, and an input by its place in `Cell.inputs`."""

    name: str
    truth: int  # of the inputs; a flip-flop's output takes this value at the clock edge
    arcs: list[tuple[int, int, int, int, int]]  # input, its edge, the output's edge, delay table, slew table
    energies: dict[int, list[int]]  # by the input that caused it, tables whose mean is one toggle's energy


@dataclass(frozen=True)
class Cell:
    name: str
    area: float
    leakage: float
    inputs: list[str]
    capacitances: list[tuple[float, float]]  # of each input, rising and falling
    energies: dict[int, list[int]]  # by input, tables whose mean is the energy of one of its toggles
    setups: list[tuple[int, int, int]]  # input, its edge, table
    outputs: list[Output]
    clocked: bool


@dataclass(frozen=True)
class Library:
    name: str
    text: str
    voltage: float
    cells: dict[str, Cell]
    unusable: list[str]  # logic cells that a mapper might pick, but that can't be analysed here
    # Each table in turn: its two sizes, the slews, the loads, then the values by slew.
    tables: np.ndarray

    @property
    def timed(self) -> bool:
        """Whether it says more than each cell's area."""
        return any(output.arcs for cell in self.cells.values() for output in cell.outputs)


def load_library(path: str | Path | None) -> Library:
    """None stands for axcgen's generic library."""
    if path is None:
        return _library_of(render("generic.lib.j2"))
    if not Path(path).is_file():
        raise InputError(f"there is no Liberty file {path}")
    try:
        return _library_of(Path(path).read_text(encoding="utf-8-sig", errors="replace"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a usable Liberty file: {error}") from None


@lru_cache(maxsize=2)
def _library_of(text: str) -> Library:
    reader = _Reader(parse(text))
    cells, unusable = {}, []
    for group in reader.library.all("cell"):
        name = " ".join(group.names)
        if not re.fullmatch(r"[\w.-]+", name):
            raise ValueError(f"it names a cell {name!r}")
        try:
            cells[name] = reader.cell(name, group)
        except LookupError:  # its function reads more pins than we take, or a state that we don't model
            unusable.append(name)
        except ValueError as error:
            raise ValueError(f"in cell {name}, {error}") from None
    gates = {(len(c.inputs), out.truth) for c in cells.values() if not c.clocked for out in c.outputs}
    needs = {
        "inverter": (1, 0b01) in gates,
        "buffer": (1, 0b10) in gates,
        "two-input AND, OR, NAND or NOR": any((2, truth) in gates for truth in (8, 14, 7, 1)),
        "D flip-flop": any(cell.clocked for cell in cells.values()),
    }
    if lacking := [what for what, present in needs.items() if not present]:
        raise ValueError(f"it has no {' and no '.join(lacking)}")
    name = " ".join(reader.library.names)
    return Library(name, text, reader.voltage, cells, unusable, np.array(reader.tables))


class _Reader:
    def __init__(self, library: Group) -> None:
        self.library = library
        self.tables: list[float] = []
        templates = library.all("lu_table_template", "power_lut_template")
        self._templates = {(group.kind, *group.names): group for group in templates}
        self._ns = self._unit("time_unit", "1ns") / 1e-9
        self._pf = self._unit("capacitive_load_unit", "1pf") / 1e-12
        self._mw = self._unit("leakage_power_unit", "1nW") / 1e-3
        volts = self._unit("voltage_unit", "1V")
        self._pj = self._pf * volts**2
        self.voltage = library.number("nom_voltage", 1 / volts) * volts
        for conditions in library.all("operating_conditions"):
            if conditions.names == [library.text("default_operating_conditions")]:
                self.voltage = conditions.number("voltage", self.voltage / volts) * volts

    def cell(self, name: str, cell: Group) -> Cell:
        pins = dict(pins_of(cell, "input"))
        inputs = list(pins)
        if len(inputs) > MAX_INPUTS:
            raise LookupError
        variables = dict(zip(inputs, _COLUMNS, strict=False))
        for state in cell.all("ff"):
            following = evaluate(state.text("next_state"), variables)
            variables |= dict(zip(state.names, (following, ~following), strict=False))
        rows = (1 << (1 << len(inputs))) - 1
        outputs = [
            Output(
                output,
                evaluate(pin.text("function"), variables) & rows,
                self._arcs(pin, inputs),
                self._energies(pin, inputs),
            )
            for output, pin in pins_of(cell, "output")
        ]
        usual = self.library.number("default_input_pin_cap")
        capacitances = [
            [pin.number(f"{edge}_capacitance", pin.number("capacitance", usual)) for edge in _EDGES]
            for pin in pins.values()
        ]
        by_state = [state.number("value") for state in cell.all("leakage_power")]
        leakage = float(np.mean(by_state)) if by_state else self.library.number("default_cell_leakage_power")
        return Cell(
            name=name,
            area=cell.number("area"),
            leakage=cell.number("cell_leakage_power", leakage) * self._mw,
            inputs=inputs,
            capacitances=[(rise * self._pf, fall * self._pf) for rise, fall in capacitances],
            energies={
                at: tables
                for at, pin in enumerate(pins.values())
                if (tables := [t for group in pin.all("internal_power") for t in self._toggle_tables(group)])
            },
            setups=[
                (at, edge, self._table(table, self._ns))
                for at, pin in enumerate(pins.values())
                for timing in pin.all("timing")
                if timing.text("timing_type") == "setup_rising"
                for edge in (RISE, FALL)
                for table in timing.all(f"{_EDGES[edge]}_constraint")
            ],
            outputs=outputs,
            clocked=bool(cell.all("ff")),
        )

    def _arcs(self, pin: Group, inputs: list[str]) -> list[tuple[int, int, int, int, int]]:
        arcs = []
        for timing in pin.all("timing"):
            kind = timing.text("timing_type", "combinational")
            if kind != "rising_edge" and not kind.startswith("combinational"):
                continue
            for edge, word in enumerate(_EDGES):
                senses = {"positive_unate": [edge], "negative_unate": [1 - edge]}
                causes = senses.get(timing.text("timing_sense"), [RISE, FALL])
                for delay, slew in zip(
                    timing.all(f"cell_{word}"), timing.all(f"{word}_transition"), strict=False
                ):
                    tables = self._table(delay, self._ns), self._table(slew, self._ns)
                    arcs += [
                        (at, cause, edge, *tables) for at in _related(timing, inputs) for cause in causes
                    ]
        return arcs

    def _energies(self, pin: Group, inputs: list[str]) -> dict[int, list[int]]:
        energies: dict[int, list[int]] = {}
        for group in pin.all("internal_power"):
            if tables := self._toggle_tables(group):
                for at in _related(group, inputs) or range(len(inputs)):
                    energies.setdefault(at, []).extend(tables)
        return energies

    def _toggle_tables(self, group: Group) -> list[int]:
        tables = group.all("rise_power", "fall_power") or group.all("power")
        # An edge with no table costs nothing, which halves the mean.
        share = 0.5 if len(tables) == 1 and tables[0].kind != "power" else 1.0
        return [self._table(table, share * self._pj, "power_lut_template") for table in tables]

    def _table(self, table: Group, unit: float, kind: str = "lu_table_template") -> int:
        """The second axis is the load or, in a setup table, the data's slew."""
        template = self._templates.get((kind, *table.names), table)
        axes, order, sizes = [[0.0], [0.0]], [], []
        for at in (1, 2, 3):
            if variable := template.text(f"variable_{at}"):
                index = table.numbers(f"index_{at}") or template.numbers(f"index_{at}")
                if not index or np.any(np.diff(index) <= 0):
                    raise ValueError(f"a {table.kind} table's index does not increase")
                axis = int("capacitance" in variable or "constrained" in variable)
                sizes.append(len(index))
                if axis not in order:  # another output's load, if any, is taken at its least
                    order.append(axis)
                    axes[axis] = [x * (self._pf if "capacitance" in variable else self._ns) for x in index]
        values = np.array(table.numbers("values"))
        if len(values) != np.prod(sizes):
            raise ValueError(f"a {table.kind} table's values don't match its indices")
        values = values.reshape(*sizes[: len(order)], -1)[..., 0] * unit
        offset = len(self.tables)
        self.tables += [
            *map(len, axes),
            *axes[0],
            *axes[1],
            *np.ravel(values.T if order == [1, 0] else values),
        ]
        return offset

    def _unit(self, attribute: str, default: str) -> float:
        text = self.library.text(attribute, default)
        found = re.fullmatch(r"([\d.]+) *([munpf]?)[sfwv]", text.lower())
        if not found:
            raise ValueError(f"its {attribute} is {text!r}")
        return float(found[1]) * _PREFIXES[found[2]]


def _related(group: Group, inputs: list[str]) -> list[int]:
    return [inputs.index(name) for name in group.text("related_pin").split() if name in inputs]
