"""What every family of circuits gives to the tool runners, the testbenches and the run folder."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from axcgen.data.samples import Features, Label, Samples
from axcgen.options import CircuitOptions, ModelOptions

if TYPE_CHECKING:
    from amaranth.lib.wiring import Component


class Model(Protocol):
    """What an importer returns. Usually that is already a design."""

    kind: ClassVar[str]  # "forest", "network" or "kernel"

    @property
    def features(self) -> Features:
        """The columns to take from a table."""

    def for_samples(self, samples: Samples, options: ModelOptions) -> Design:
        """The exact design, its input word fixed from `samples` and `options`."""


class Design(Model, Protocol):
    """Plain, frozen data that `storage` can keep. Nothing that reads it knows if it is approximate.

    The module that defines a design imports neither Numba nor Amaranth until a method needs them.
    """

    @property
    def classes(self) -> tuple[Label, ...]:
        """Empty for a kernel. Otherwise a dataclass field, so that it can be respelled."""

    def encode(self, samples: Samples) -> np.ndarray:
        """The integer codes that the circuit is fed, a sample to each index of the first axis."""

    def scores(self, codes: np.ndarray, jobs: int | None = None) -> np.ndarray:
        """The emulator: samples x classes, whose first maximum is the answer; or a kernel's outputs."""

    def beats(self, codes: np.ndarray) -> np.ndarray:
        """`s_axis_tdata` for each beat of each sample in turn: beats x bytes, uint8, low byte first."""

    def circuit(self, options: CircuitOptions) -> Circuit: ...

    def describe(self) -> dict[str, Any]:
        """JSON fields for this design's entry in a front; "summary" is a few words for the table."""


@dataclass(frozen=True, kw_only=True)
class Circuit:
    """A design in Amaranth.

    `core` has the stream members `i` and `o` of `eda.streams.beat_stream`, or under `--bare` the
    members `x` and `y`. Its named submodules are the parts that `synth` reports apart.
    """

    core: Component
    # All of the manifest but "top". Both stream widths are whole bytes.
    manifest: dict[str, Any]
    # Repeated blocks, elaborated once, by module name. `core` places them with `Instance`.
    blocks: dict[str, Component] = field(default_factory=dict)
    # Submodules, as dotted paths, whose boundaries synthesis is asked to keep.
    kept: tuple[str, ...] = ()
