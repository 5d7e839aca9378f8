"""How many multipliers each layer gets, and how its loops are spread over them."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

from axcgen.errors import InputError
from axcgen.networks.design import Network
from axcgen.networks.layers import Convolution, Mean, Pool, Shape, Window

DEFAULT_MACS = 64
MOST_MACS = 16_384


@dataclass(frozen=True, kw_only=True)
class Folding:
    """A layer with a window computes a *tile* of `lanes` output channels at a time, in `steps` cycles.

    In each step a lane takes `depth` input channels from each of `ports` rows of the window.
    """

    window: Window
    source: Shape
    shape: Shape
    groups: int
    lanes: int = 1
    depth: int = 1
    ports: int = 1

    @property
    def channelwise(self) -> bool:
        """Whether each lane reads a channel of its own. Otherwise all lanes read the same codes."""
        return self.groups == self.source[2] == self.shape[2]

    @property
    def runs(self) -> int:
        """A pixel's channels form this many runs. No tile and no buffer word spans two."""
        return 1 if self.channelwise else self.groups

    @property
    def word_codes(self) -> int:
        return self.lanes if self.channelwise else self.depth

    @property
    def run_words(self) -> int:
        return -(-self.source[2] // self.runs // self.word_codes)

    @property
    def run_tiles(self) -> int:
        return -(-self.shape[2] // self.runs // self.lanes)

    @property
    def tap_steps(self) -> int:
        """The steps that one place in the window takes."""
        return 1 if self.channelwise else self.run_words

    @property
    def steps(self) -> int:
        return prod(self.window.size) // self.ports * self.tap_steps

    @cached_property
    def cycles(self) -> int:
        """For one sample."""
        return self.shape[0] * self.shape[1] * self.runs * self.run_tiles * self.steps

    @property
    def multipliers(self) -> int:
        return self.lanes * self.depth * self.ports


def fold(network: Network, macs: int | None) -> dict[str, Folding]:
    """By layer name, the foldings that take the fewest cycles with at most `macs` multipliers in all."""
    least = len(network.convolutions)
    macs = max(DEFAULT_MACS, 2 * least) if macs is None else macs
    if macs < least:
        raise InputError(
            f"--macs must be at least {least} here, one for each layer that multiplies, not {macs}"
        )
    if macs > MOST_MACS:
        raise InputError(f"--macs must be at most {MOST_MACS}, or the design won't fit in memory, not {macs}")
    shapes = network.shapes
    choices = {
        layer.name: _choices(layer, shapes[layer.inputs[0]])
        for layer in network.layers
        if isinstance(layer, Convolution | Pool | Mean)
    }

    def within(cycles: int) -> dict[str, Folding]:
        return {name: next(f for f in foldings if f.cycles <= cycles) for name, foldings in choices.items()}

    # A stream carries one code a cycle, so no layer gains by being faster than the largest tensor.
    floor = max([*map(prod, shapes), *(foldings[-1].cycles for foldings in choices.values())])
    periods = sorted(
        {floor} | {f.cycles for foldings in choices.values() for f in foldings if f.cycles > floor}
    )
    return next(
        chosen
        for chosen in map(within, periods)
        if sum(chosen[layer.name].multipliers for layer in network.convolutions) <= macs
    )


def _choices(layer: Convolution | Pool | Mean, source: Shape) -> list[Folding]:
    """From the smallest up, each folding that is faster than all smaller ones."""
    multiplies = isinstance(layer, Convolution)
    groups = layer.groups if isinstance(layer, Convolution) else source[2]
    plain = Folding(window=layer.window, source=source, shape=layer.shape, groups=groups)
    rows = layer.window.size[0] if multiplies else 1
    foldings = [
        Folding(
            window=layer.window,
            source=source,
            shape=layer.shape,
            groups=groups,
            lanes=lanes,
            depth=depth,
            ports=ports,
        )
        for ports in range(1, rows + 1)
        if rows % ports == 0
        for depth in _widths(source[2] // groups)
        for lanes in _widths(layer.shape[2] // plain.runs)
    ]
    # A port costs a copy of the line buffer. A lane's sums take about twice the registers of a code.
    foldings.sort(key=lambda f: (f.multipliers, f.ports, 2 * f.lanes + f.word_codes * f.ports))
    useful: list[Folding] = []
    for folding in foldings:
        # A tile's results leave one by one, and must be gone before the next tile's are ready.
        if folding.lanes <= folding.steps and (not useful or folding.cycles < useful[-1].cycles):
            useful.append(folding)
    return useful


def _widths(count: int) -> list[int]:
    """For each number of turns, the narrowest unit that covers `count` things in it."""
    return sorted({-(-count // turns) for turns in range(1, count + 1)})
