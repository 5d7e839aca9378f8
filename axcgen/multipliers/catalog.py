"""Multipliers by name, and the sets that a search chooses from."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from axcgen.errors import InputError
from axcgen.multipliers.baugh_wooley import BaughWooley
from axcgen.multipliers.design import EXACT, Multiplier

# Table 3 of Barbareschi and Barone: (a, b, v), then mW and um2 of EvoApproxLib's gates at 45 nm.
_PAPER = {
    "mul8s_1KV6": ((0, 0, 0), 0.425, 729.8),
    "mul8s_1KV8": ((0, 0, 2), 0.422, 711.0),
    "mul8s_1KV9": ((0, 0, 3), 0.410, 685.2),
    "mul8s_1KVA": ((0, 0, 4), 0.391, 641.1),
    "mul8s_1KVM": ((1, 0, 0), 0.369, 652.8),
    "mul8s_1KVP": ((1, 0, 3), 0.363, 635.0),
    "mul8s_1KVQ": ((1, 0, 4), 0.351, 599.8),
    "mul8s_1KX5": ((2, 0, 5), 0.289, 543.0),
    "mul8s_1KXF": ((3, 0, 0), 0.237, 482.4),
    "mul8s_1L2J": ((1, 1, 0), 0.301, 558.9),
    "mul8s_1L2L": ((2, 2, 0), 0.200, 411.6),
    "mul8s_1L2N": ((3, 3, 0), 0.126, 284.9),
    "mul8s_1L12": ((6, 0, 0), 0.052, 172.2),
}
_, _EXACT_POWER, _EXACT_AREA = _PAPER[EXACT.name]
# A larger array is deeper too, and glitches more. This is the slope of Table 3's power on a log-log plot.
_GLITCH_EXPONENT = 1.35


@dataclass(frozen=True, kw_only=True, eq=False)
class MultiplierSet:
    """Multipliers whose costs all come from one source. A folder's set need not hold an exact one."""

    multipliers: tuple[Multiplier, ...]
    power: np.ndarray  # mW
    area: np.ndarray  # um2
    source: str  # "published" or "estimate"
    exact_power: float = _EXACT_POWER  # of `EXACT`, to which the estimates are scaled


def find_multiplier(name_or_path: str | Path) -> Multiplier:
    """One of the paper's names, `bw_A_B_V`, `exact`, or a Verilog file."""
    name = str(name_or_path)
    if name == "exact":
        return EXACT
    if name in _PAPER:
        return family_member(*_PAPER[name][0])
    if numbers := re.fullmatch(r"bw_(\d{1,2})_(\d{1,2})_(\d{1,2})", name):
        return family_member(*map(int, numbers.groups()))
    if Path(name).is_file():
        from axcgen.multipliers.verilog import import_file

        return import_file(Path(name)).multiplier
    raise InputError(
        f"{name} is neither a Verilog file nor a multiplier's name, such as mul8s_1L2J or bw_2_3_0; "
        "`axcgen multipliers family` lists the names"
    )


def family_member(a: int, b: int, v: int = 0) -> Multiplier:
    """Numbers that give the same function give the same multiplier, under its first name."""
    if max(a, b) > 8 or v > 15:
        raise InputError(f"in bw_A_B_V, A and B must be 0 to 8 and V 0 to 15, not bw_{a}_{b}_{v}")
    array = BaughWooley(a, b, v)
    return _family().get(array.rows) or Multiplier(name=f"bw_{a}_{b}_{v}", source=array)


def multiplier_set(name_or_path: str | Path) -> MultiplierSet:
    """`paper`, `family`, or a folder of Verilog files (or just one)."""
    if name_or_path == "paper":
        numbers, power, area = zip(*_PAPER.values(), strict=True)
        members = tuple(family_member(*three) for three in numbers)
        return MultiplierSet(
            multipliers=members, power=np.array(power), area=np.array(area), source="published"
        )
    if name_or_path == "family":
        return estimated(tuple(_family().values()))
    path = Path(name_or_path)
    if not path.exists():
        raise InputError(f"a set of multipliers is paper, family or a folder of Verilog files, not {path}")
    from axcgen.multipliers.verilog import import_file, import_folder

    found = import_folder(path) if path.is_dir() else [import_file(path)]
    members = tuple(entry.multiplier for entry in found)
    if not all(entry.published for entry in found):
        return estimated(members)
    powers, areas = np.array([entry.published for entry in found]).T
    return MultiplierSet(multipliers=members, power=powers, area=areas, source="published")


def estimated(multipliers: tuple[Multiplier, ...]) -> MultiplierSet:
    """Costs from the gates, scaled so that the exact multiplier has its published ones."""
    switching = np.array([member.netlist.switching for member in multipliers])
    transistors = np.array([member.netlist.transistors for member in multipliers])
    return MultiplierSet(
        multipliers=multipliers,
        power=(switching / EXACT.netlist.switching) ** _GLITCH_EXPONENT * _EXACT_POWER,
        area=transistors / EXACT.netlist.transistors * _EXACT_AREA,
        source="estimate",
    )


@cache
def _family() -> dict[tuple[int, ...], Multiplier]:
    """Each distinct function that keeps a partial product, by its rows."""
    names = {numbers: name for name, (numbers, _, _) in _PAPER.items()}
    members = {}
    for a, b, v in product(range(8), range(8), range(15)):
        # Past a + 7 or b + 7, v empties a whole row or column: that array has a larger a or b.
        if v == 0 or a + b < v <= min(a, b) + 7:
            array = BaughWooley(a, b, v)
            name = names.get((a, b, v), f"bw_{a}_{b}_{v}")
            members[array.rows] = Multiplier(name=name, source=array)
    return members
