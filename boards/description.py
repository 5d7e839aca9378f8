"""A board: a short TOML file, and the pins that amaranth-boards knows for it."""

import re
import tomllib
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from amaranth.build import Platform, ResourceError
from amaranth.vendor import LatticePlatform, SiliconBluePlatform, XilinxPlatform

from axcgen.errors import InputError, require_extra

_CATALOG = Path(__file__).parent / "catalog"
_TARGETS = {SiliconBluePlatform: "ice40", LatticePlatform: "ecp5", XilinxPlatform: "xc7"}
RESOURCES = {"luts": "LUTs", "flip_flops": "flip-flops", "brams": "block RAMs", "dsps": "DSPs"}


@dataclass(frozen=True)
class Pin:
    location: str
    attributes: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Board:
    name: str
    target: str  # as in `synth`
    # nextpnr's options for the device, or Vivado's name for the part.
    device: list[str]
    capacity: dict[str, int]
    # Run in the output folder, with {name} standing for the files' stem.
    programmer: list[str]
    # By port of the top module.
    pins: dict[str, Pin]
    oscillator_mhz: float
    # By kind of design; any other runs straight from the oscillator.
    clock_mhz: dict[str, float] = field(default_factory=dict)

    def clock_for(self, kind: str) -> float:
        return self.clock_mhz.get(kind, self.oscillator_mhz)

    def shortage(self, used: dict[str, int]) -> str | None:
        """What a design that doesn't fit runs out of first."""
        scarcest = max(RESOURCES, key=lambda key: used[key] / max(self.capacity[key], 0.5))
        if used[scarcest] <= self.capacity[scarcest]:
            return None
        return f"{used[scarcest]:,} {RESOURCES[scarcest]}, and {self.name} has {self.capacity[scarcest]:,}"


def catalog() -> list[Board]:
    """Smallest first."""
    return sorted(map(load_board, _CATALOG.glob("*.toml")), key=lambda board: board.capacity["luts"])


def load_board(name: str | Path) -> Board:
    """`name` is a board of the catalog, or the path of a .toml file."""
    require_extra("boards", "amaranth_boards")
    known = {path.stem: path for path in sorted(_CATALOG.glob("*.toml"))}
    path = known.get(str(name).lower(), Path(name))
    if path.suffix != ".toml":
        raise InputError(f"--board must be one of {', '.join(known)}, or a .toml file, not {str(name)!r}")
    try:
        with path.open("rb") as file:
            return _board(path.stem, tomllib.load(file))
    except KeyError as error:
        raise InputError(f"{path} lacks {error}") from None
    except (ValueError, TypeError, ImportError, AttributeError, ResourceError) as error:
        raise InputError(f"{path} does not describe a board: {error}") from None


def _board(name: str, fields: dict) -> Board:
    module, _, class_name = fields.pop("platform").rpartition(".")
    platform_class = getattr(import_module(f"amaranth_boards.{module}"), class_name)
    target = next((target for base, target in _TARGETS.items() if issubclass(platform_class, base)), None)
    if target is None:
        raise ValueError(f"{class_name} has no iCE40, ECP5 or 7-series device")
    platform = platform_class()
    for key in ("device", "programmer"):
        if not (
            isinstance(fields[key], list)
            and fields[key]
            and all(isinstance(word, str) for word in fields[key])
        ):
            raise ValueError(f"{key} must be a list of words")
    # These words and the name go into scripts.
    if not all(re.fullmatch(r"[\w.-]+", word) for word in fields["device"]) or not name.isprintable():
        raise ValueError("its name must be printable, and its device only letters, digits and _.-")
    capacity = fields.pop("capacity")
    return Board(
        name=name,
        target=target,
        capacity={key: int(capacity[key]) for key in RESOURCES},
        clock_mhz={kind: float(mhz) for kind, mhz in fields.pop("clock_mhz", {}).items()},
        pins=_pins(platform),
        oscillator_mhz=platform.default_clk_frequency / 1e6,
        **fields,
    )


def _pins(platform: Platform) -> dict[str, Pin]:
    clock, uart = platform.lookup(platform.default_clk), platform.lookup("uart")
    lines = {line.name: line for line in uart.ios}
    ports = {"osc": (clock, clock), "uart_rx": (uart, lines["rx"]), "uart_tx": (uart, lines["tx"])}
    return {
        port: Pin(line.ios[0].names[0], {**resource.attrs, **line.attrs})
        for port, (resource, line) in ports.items()
    }
