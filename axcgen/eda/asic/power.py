"""Power from each net's toggle rate and the library's energy tables."""

import numpy as np

from axcgen.eda.asic.netlist import Netlist
from axcgen.eda.asic.timing import look_up

# "switching" charges the pins that cells drive; "clock_pins" is the same for the clock, whose tree is absent.
KINDS = ("internal", "switching", "clock_pins", "leakage")


def power_by_part(
    netlist: Netlist, slews: np.ndarray, activity: np.ndarray, clock_mhz: float, parts: int
) -> np.ndarray:
    """Milliwatts, parts x KINDS. `activity` is each net's toggles in a cycle; the clock's is taken as 2."""
    tables, half_square = netlist.library.tables, netlist.library.voltage**2 / 2
    loads, slews = netlist.loads().mean(1), slews.mean(1)
    is_clock = np.zeros(netlist.net_count, bool)
    is_clock[netlist.ports.get("clk", [])] = True
    rates = np.where(is_clock, 2, activity) * clock_mhz / 1000  # toggles a nanosecond: times pJ, that is mW

    def energy(choices: list[int], cause: np.ndarray, load: np.ndarray) -> np.ndarray:
        return np.mean([look_up(tables, table, slews[cause], load) for table in choices], 0)

    total = np.zeros((parts, len(KINDS)))
    for used in netlist.instances:
        cell, inputs = used.cell, used.inputs.T
        internal, switching, clock_pins = np.zeros((3, len(used.parts)))
        for pin, choices in cell.energies.items():
            internal += rates[inputs[pin]] * energy(choices, inputs[pin], np.zeros(len(internal)))
        for nets, capacitance in zip(inputs, cell.capacitances, strict=True):
            clock_pins += is_clock[nets] * rates[nets] * np.mean(capacitance) * half_square
        for nets, output in zip(used.outputs.T, cell.outputs, strict=True):
            switching += rates[nets] * loads[nets] * half_square
            if output.energies:
                # Each input is taken to cause the output's toggles in proportion to its own.
                energies = [
                    energy(choices, inputs[pin], loads[nets]) for pin, choices in output.energies.items()
                ]
                weights = rates[inputs[list(output.energies)]] + 1e-30
                internal += rates[nets] * np.average(energies, 0, weights)
        leakage = np.full(len(internal), cell.leakage)
        np.add.at(total, used.parts, np.stack([internal, switching, clock_pins, leakage], 1))
    return total
