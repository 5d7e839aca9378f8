"""The emulator's answers for a run's point or straight from a model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from axcgen.data.reading import load_samples
from axcgen.design import Design
from axcgen.errors import InputError
from axcgen.models import load_model
from axcgen.options import ModelOptions
from axcgen.run import open_run


def predict(
    source: Any,
    X: Any,
    *,
    point: str | None = None,
    scores: bool = False,
    multiplier: str | Path | None = None,
    label: str | None = None,
    jobs: int | None = None,
    **model_options: Any,
) -> np.ndarray:
    """Each row's label, or its integer `scores`, or a kernel's outputs.

    `source` is a run folder, a model file or a fitted model. `model_options` are `input`, `scale`,
    `offset` and `trust_pickle`.
    """
    options = ModelOptions(**model_options)
    design: Design
    if isinstance(source, str | Path) and (Path(source).is_dir() or not Path(source).suffix):
        if options != ModelOptions():
            raise InputError(
                "a run remembers --input, --scale and --offset; give them only with a model file"
            )
        run = open_run(source)
        design = run.design(point or "loss:1")
        features = replace(design.features, label=run.defaults.get("label") or design.features.label)
        samples = load_samples(X, features=features, label=label, need_labels=False)
    else:
        if point not in (None, "exact"):
            raise InputError(
                f"a model file has only its exact design, so no point {point!r}; give a run folder"
            )
        model = load_model(source, options)
        samples = load_samples(X, features=model.features, label=label, need_labels=False)
        design = model.for_samples(samples, options)
    if multiplier is not None:
        if not hasattr(design, "with_multiplier"):
            raise InputError(f"--multiplier applies to networks, not to a {design.kind}")
        design = design.with_multiplier(multiplier)
    results = design.scores(design.encode(samples), jobs)
    if scores or not design.classes:
        return results
    return np.array(samples.spelling_of(design.classes))[results.argmax(axis=1)]
