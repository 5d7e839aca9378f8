"""`axcgen explore`."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from axcgen.cli.front import show_front
from axcgen.cli.printing import JsonOption

LabelOption = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The label column.  [default: class, label, target, or the last]"),
]
InputOption = Annotated[
    str | None,
    Option(metavar="TYPE", help="One type for all columns: u8 to s32, float32, float64 or fixed:BITS."),
]
ScaleOption = Annotated[
    str | None, Option(metavar="S", help="A network sees x * S + O. S may be 1/255, or a list.")
]
OffsetOption = Annotated[str | None, Option(metavar="O", help="See --scale.")]
PickleOption = Annotated[
    bool, Option("--trust-pickle", help="Open a pickle or joblib file, which can run code.")
]
JobsOption = Annotated[int | None, Option(help="Cores to use.  [default: all]")]


def explore(
    output: Annotated[Path, Option("--output", "-o", metavar="RUN", help="The run folder.")],
    data: Annotated[
        Path | None, typer.Argument(metavar="DATA", help="Labelled rows that the model was not trained on.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Without it, a forest is trained on DATA.")
    ] = None,
    trees: Annotated[int | None, Option(help="Trees of the forest to train.  [default: 10]")] = None,
    depth: Annotated[int | None, Option(help="Their greatest depth.  [default: fully grown]")] = None,
    train: Annotated[
        Path | None, Option(metavar="FILE", help="The model's training rows, for refitting.")
    ] = None,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="Held-out rows.  [default: a quarter of DATA]")
    ] = None,
    label: LabelOption = None,
    input: InputOption = None,
    scale: ScaleOption = None,
    offset: OffsetOption = None,
    trust_pickle: PickleOption = False,
    max_loss: Annotated[float, Option(help="The front's reach in percentage points.")] = 5.0,
    metric: Annotated[
        str, Option(metavar="accuracy|balanced", help="balanced counts every class alike, however rare.")
    ] = "accuracy",
    method: Annotated[
        str, Option(metavar="best|paper", help="paper is the published method alone.")
    ] = "best",
    keep_structure: Annotated[
        bool, Option("--keep-structure", help="Only approximate the model's own trees; distil none.")
    ] = False,
    multipliers: Annotated[
        str | None, Option(metavar="paper|family|DIR", help="A network's multipliers.  [default: family]")
    ] = None,
    alpha: Annotated[float | None, Option(help="The largest acceptable error of a kernel's output.")] = None,
    estimator: Annotated[str, Option(metavar="ranked|full", help="How candidates are scored.")] = "ranked",
    rank_alpha: Annotated[float, Option(help="Stop after this share of the rows stays right.")] = 0.07,
    rank_beta: Annotated[float, Option(help="Leave the wrong rows after this share stays wrong.")] = 0.5,
    rank_gamma: Annotated[float, Option(help="A miss divides the run of right rows by this.")] = 2.0,
    objective: Annotated[
        str | None, Option(metavar="luts|area|power|energy", help="[default: luts; energy for networks]")
    ] = None,
    target: Annotated[str | None, Option(metavar="lut6|xc7|ice40|ecp5|asic", help="As in synth.")] = None,
    liberty: Annotated[
        Path | None, Option(metavar="FILE", help="The cell library for area and power.")
    ] = None,
    budget: Annotated[float | None, Option(metavar="SECONDS", help="Time for the whole command.")] = None,
    population: Annotated[int | None, Option(help="Candidates a generation.")] = None,
    generations: Annotated[int | None, Option(help="The most generations.")] = None,
    seed: Annotated[int, Option(help="Without --budget, it fixes the result.")] = 0,
    jobs: JobsOption = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Emulate and synthesise on this Dask cluster.")
    ] = None,
    device: Annotated[str, Option(metavar="cpu|cuda", help="Where a network is emulated.")] = "cpu",
    board: Annotated[
        str | None, Option(metavar="NAME", help="Keep to designs that fit this board, and place the front.")
    ] = None,
    port: Annotated[
        str | None, Option(metavar="DEVICE|sim", help="Program each point, and measure its accuracy there.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run that RUN holds.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Search for the cheapest circuits, and store their front. The same command resumes."""
    options = dict(locals())
    del options["data"], options["as_json"]
    # The interpreter has done nothing but compute so far.
    started = time.time() - time.process_time()
    from axcgen import exploration

    try:
        run = exploration.explore(data, started=started, **options)
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes the run.", file=sys.stderr)
        raise typer.Exit(130) from None
    show_front(run, output, as_json)
