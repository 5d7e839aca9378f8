"""From data and a model to a run."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import asdict, fields, replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import joblib

from axcgen import __version__, storage
from axcgen.data.reading import load_samples
from axcgen.errors import InputError, require_extra
from axcgen.models import load_model
from axcgen.options import ExploreOptions
from axcgen.progress import progress
from axcgen.run import Run, open_run
from axcgen.search.folder import RunFolder
from axcgen.search.journal import Journal
from axcgen.search.task import Task

# Rows kept in a run, whose switching sets a circuit's power. An image takes many cycles, so fewer do.
_STIMULUS_ROWS, _STIMULUS_BYTES = 256, 1 << 16

_messages = logging.getLogger("axcgen")


def explore(
    X: Any = None,
    y: Any = None,
    *,
    model: Any = None,
    train: Any = None,
    test: Any = None,
    label: str | None = None,
    output: str | Path | None = None,
    overwrite: bool = False,
    started: float | None = None,
    **options: Any,
) -> Run:
    """Searches for the cheapest circuits within `max_loss` of `model`, or of a forest trained here.

    `X` is an array, a data frame or a file; `train` and `test` are files, data frames or (X, y) pairs.
    `options` are those of `axcgen explore`, with _ for -. With `output`, the run is stored there as it
    goes, and the same call resumes it. A budget counts from `started`, on `time.time`'s clock.
    """
    started = time.time() if started is None else started
    if unknown := options.keys() - {field.name for field in fields(ExploreOptions)}:
        raise InputError(f"explore has no option {min(unknown)!r}")
    settings = ExploreOptions(**options)
    loaded = None if model is None else load_model(model, settings)
    kind = "forest" if loaded is None else loaded.kind
    if X is None and kind != "kernel":
        raise InputError("explore needs DATA: labelled rows to search on")

    def read(source: Any, labels: Any, features: Any) -> Any:
        if source is None:
            return None
        source, labels = source if isinstance(source, tuple) else (source, labels)
        return load_samples(source, labels, features=features, label=label, need_labels=kind != "kernel")

    data = read(X, y, None if loaded is None else loaded.features)
    features = data.features if loaded is None else loaded.features
    samples = (data, read(train, None, features), read(test, None, features))
    request = _request(model if isinstance(model, str | Path) else loaded, samples, settings)
    target = settings.target or ("asic" if settings.objective in ("area", "power") else None)
    liberty = settings.liberty and str(Path(settings.liberty).absolute())
    remembered = {"target": target, "liberty": liberty, "label": label}
    defaults = {name: value for name, value in remembered.items() if value}

    @cache
    def prepare() -> Task:
        return import_module(f"axcgen.{kind}s.task").prepare(loaded, *samples, settings)

    def search(prepare: Callable[[], Task], settings: ExploreOptions) -> Run:
        with _cluster(settings.scheduler) as client:
            finish = partial(_search, settings, client, started)
            return _run(prepare, finish, request, defaults, output, overwrite)

    if settings.board is None and settings.port is None:
        return search(prepare, settings)
    from axcgen.boards.exploring import BoardLoop

    return BoardLoop(settings, started).around(search, prepare)


def _cluster(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    require_extra("cluster", "distributed")
    from axcgen.search.cluster import connected

    return connected(address)


def _run(
    prepare: Callable[[], Task],
    search: Callable[[Task, Journal], tuple[dict[str, Any], dict[str, bytes]]],
    request: str,
    defaults: dict[str, str],
    output: str | Path | None,
    overwrite: bool,
) -> Run:
    if output is None:
        record, parts = search(prepare(), Journal(None))
        record |= {"request": request, "defaults": defaults, "parts": dict.fromkeys(parts)}
        return Run(record, parts.__getitem__, None)
    folder = RunFolder(Path(output))
    with folder.claimed(request, overwrite) as existing:
        if existing is not None and "front" in existing:
            _messages.info("%s already holds this run, finished.", output)
            return open_run(output)
        task = prepare()
        if existing is None:
            folder.write({"request": request}, {})
        else:
            _messages.info("Resuming the run in %s.", output)
        record, parts = search(task, Journal(folder.journal))
        folder.write(record | {"request": request, "defaults": defaults}, parts)
    return open_run(output)


def _request(model: Any, samples: tuple[Any, ...], options: ExploreOptions) -> str:
    """Equal for two commands that ask for the same run, wherever their files lie."""
    content = Path(model).read_bytes() if isinstance(model, str | Path) else model
    changed = {
        name: str(value) for name, value in asdict(options).items() if value != getattr(ExploreOptions, name)
    }
    for name in ("jobs", "scheduler", "device", "trust_pickle", "port"):
        changed.pop(name, None)
    return str(joblib.hash((content, samples, sorted(changed.items()))))


def _search(
    options: ExploreOptions, client: Any, started: float, task: Task, journal: Journal
) -> tuple[dict[str, Any], dict[str, bytes]]:
    from axcgen.search.conclusion import conclude
    from axcgen.search.racing import start_search
    from axcgen.search.scoring import Scoring

    deadline = None if options.budget is None else started + options.budget
    if task.learn is not None:
        task = replace(task, learn=None, **task.learn(journal, deadline))
    if client is None:
        scoring = Scoring(task, options)
    else:
        from axcgen.search.cluster import ClusterScoring

        scoring = ClusterScoring(task, options, client)
    with closing(scoring):
        search = start_search(task, options, scoring, journal, deadline)
        preparation = time.time() - started
        with progress("Searching") as report:
            search.run(report)
        conclusion = conclude(search)
    front = {
        "kind": task.exact.kind,
        "objective": task.pricing.objective,
        "method": options.method,
        "metric": options.metric,
        "search": conclusion.statistics | {"preparation_seconds": preparation},
        "facts": task.facts,
        "points": conclusion.points,
    }
    codes = task.search.codes
    rows = min(_STIMULUS_ROWS, max(_STIMULUS_BYTES // codes[0].nbytes, 4))
    parts = {
        **conclusion.designs,
        "stimulus": codes[:: max(len(codes) // rows, 1)][:rows],
        "trace": conclusion.trace,
        "evidence": conclusion.evidence,
    }
    return {"axcgen": __version__, "front": front}, {
        name: storage.dumps(part) for name, part in parts.items()
    }
