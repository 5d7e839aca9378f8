"""One design of a front, and all that can be done with it."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from axcgen import storage
from axcgen.data.samples import Samples
from axcgen.design import Design
from axcgen.eda.rtl import Rtl
from axcgen.eda.synthesis import Flow, synthesize, synthesize_design
from axcgen.errors import InputError
from axcgen.options import CircuitOptions, check_range

_messages = logging.getLogger("axcgen")


@dataclass(frozen=True, eq=False)
class Point:
    """`X` is an array, a data frame or a file's path. `**options` are those of `CircuitOptions`."""

    design: Design = field(repr=False)
    figures: dict[str, Any]  # its entry in the front
    stimulus: np.ndarray = field(repr=False)  # the codes of some samples, whose switching gives the power
    # The run's "target", "liberty" and "label".
    defaults: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def id(self) -> Any:
        return self.figures["id"]

    def samples(self, X: Any, rows: int | None = None, y: Any = None) -> Samples:
        """The first `rows` samples, or all, with their labels if they have any."""
        from axcgen.data.reading import load_samples

        check_range("rows", rows, 1)
        features = self.design.features
        features = replace(features, label=self.defaults.get("label") or features.label)
        return load_samples(X, y, features=features, need_labels=False).take(slice(rows))

    def codes(self, X: Any, rows: int | None = None) -> np.ndarray:
        """What the circuit is fed for the first `rows` samples, or for all."""
        return self.design.encode(self.samples(X, rows))

    def scores(self, X: Any, jobs: int | None = None) -> np.ndarray:
        """The integer scores that the argmax sees, samples x classes; or a kernel's outputs."""
        return self.design.scores(self.codes(X), jobs)

    def predict(self, X: Any, jobs: int | None = None) -> np.ndarray:
        """The emulator's label for each sample; or a kernel's outputs."""
        scores, classes = self.scores(X, jobs), self.design.classes
        if not classes:
            return scores
        mixed = len(set(map(type, classes))) > 1
        return np.array(classes, object if mixed else None)[scores.argmax(1)]

    def announce_plan(self, **options: Any) -> None:
        """Tells the user how large and how fast a network's circuit will be, before the long work."""
        if hasattr(self.design, "plan"):
            _messages.info(self.design.plan(CircuitOptions(**options)))

    def rtl(self, folder: str | Path | None = None, **options: Any) -> Rtl:
        """The circuit: generated, or read from a `folder` that `verilog` wrote."""
        if folder is None:
            from axcgen.eda.verilog import generate

            self.announce_plan(**options)
            rtl = generate(self.design, CircuitOptions(**options))
            return replace(rtl, manifest=rtl.manifest | {"point": self.id})
        rtl = Rtl.read(folder, options.get("name"))
        for option, value in options.items():
            if value != getattr(rtl.options, option):
                raise InputError(f"{folder} was written with another --{option}; leave it out with --rtl")
        if rtl.manifest.get("design") != storage.digest(self.design):
            _messages.warning(f"{folder} was written for another design than point {self.id}")
        return rtl

    def verilog(
        self, dir: str | Path, *, vectors: Any = None, rows: int | None = None, **options: Any
    ) -> Rtl:
        """Writes NAME.v and NAME.json; with `vectors`, which are samples, also a self-checking testbench."""
        from axcgen.sim.testbench import write_plain_testbench

        if rows is not None and vectors is None:
            raise InputError("--rows says how many of --vectors to take; give both")
        codes = None if vectors is None else self.codes(vectors, rows)
        if Path(dir).exists() and not Path(dir).is_dir():
            raise InputError(f"{dir} is a file; the circuit needs a folder")
        rtl = self.rtl(**options)
        rtl.write(dir)
        if codes is not None:
            write_plain_testbench(Path(dir), rtl, self.design, codes)
        return rtl

    def flow(self, target: str | None = None, liberty: str | Path | None = None, **settings: Any) -> Flow:
        """The target defaults to asic with a `liberty` file, else to the run's."""
        target = target or ("asic" if liberty else self.defaults.get("target") or "lut6")
        if target == "asic":
            liberty = liberty or self.defaults.get("liberty")
        return Flow(target=target, liberty=Path(liberty).absolute() if liberty else None, **settings)

    def synth(
        self,
        target: str | None = None,
        *,
        liberty: str | Path | None = None,
        clock_mhz: float | None = None,
        parts: bool = False,
        system_yosys: bool = False,
        timeout: float | None = None,
        rtl: str | Path | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Yosys's figures for an FPGA `target`; or area, delay and power for "asic" or a `liberty` file."""
        check_range("timeout", timeout, 0.001)
        flow = self.flow(target, liberty, clock_mhz=clock_mhz, parts=parts, system_yosys=system_yosys)
        if rtl is None:
            return synthesize_design(
                self.design, CircuitOptions(**options), flow, self.stimulus, timeout=timeout
            )
        beats = self.design.beats(self.stimulus) if flow.target == "asic" else None
        return synthesize(self.rtl(rtl, **options), flow, beats=beats, timeout=timeout)

    def simulate(
        self,
        X: Any,
        *,
        rows: int | None = None,
        simulator: str | None = None,
        stalls: bool = True,
        rtl: str | Path | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Runs the circuit against the emulator. If "mismatches" is not 0, "problem" describes the first.

        `simulator` is "icarus", "verilator", or "amaranth", which runs the design rather than its Verilog.
        """
        from axcgen.sim import runner

        runner.require_simulator(simulator)
        codes = self.codes(X, rows)
        if simulator != "amaranth":
            return runner.simulate(self.rtl(rtl, **options), self.design, codes, simulator, stalls=stalls)
        if rtl is not None:
            raise InputError("--rtl needs a Verilog simulator; Amaranth's runs only the design")
        from axcgen.sim.in_amaranth import simulate

        return simulate(self.design, CircuitOptions(**options), codes, stalls=stalls)

    def bitstream(self, board: str | Path, dir: str | Path, **options: Any) -> dict[str, Any]:
        """Places, routes and packs for a board. Also takes `clock_mhz`, `baud` and `program`."""
        from axcgen.boards.api import write_bitstream

        return write_bitstream(self, board, dir, **options)

    def board(self, X: Any, port: str, **options: Any) -> dict[str, Any]:
        """Runs samples, labelled by `y`, on the board at `port`, or on a simulated one at "sim".

        If rows are wrong or missing, "problem" says why.
        """
        from axcgen.boards.api import run_on_board

        return run_on_board(self, X, port, **options)
