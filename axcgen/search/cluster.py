"""A search's work on a Dask cluster. Each worker gets the task once, also one that joins later."""

import logging
import threading
import uuid
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker

from axcgen.errors import InputError, ToolError
from axcgen.options import ExploreOptions
from axcgen.search.estimators import Trial
from axcgen.search.scoring import Candidate, Rivals, Scoring
from axcgen.search.task import Task

_CONNECTING_SECONDS = 8
_BATCHES_A_THREAD = 2
_BUILDING = threading.Lock()


@contextmanager
def connected(address: str) -> Iterator[Client]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error})") from None
    with client:
        yield client


class ClusterScoring(Scoring):
    """Only genes and figures travel. A worker that confirms a design makes it again."""

    def __init__(self, task: Task, options: ExploreOptions, client: Client) -> None:
        super().__init__(task, options)
        self._client, self._address = client, options.scheduler
        self._plugin = f"axcgen-{uuid.uuid4().hex}"
        with self._blaming_the_cluster():
            if not client.nthreads():
                logging.getLogger("axcgen").info("Waiting for a worker to join %s.", self._address)
                client.wait_for_workers(1)
            try:
                client.register_plugin(_Resident(task, options), name=self._plugin)
            except ImportError as error:
                raise InputError(f"the cluster's Python lacks a module of this one: {error}") from None
            self.jobs = max(sum(client.nthreads().values()), 1)

    def estimate(
        self, genes: np.ndarray, known: Container[str], rivals: Rivals = None, until: float | None = None
    ) -> dict[str, Candidate]:
        """The workers' clocks are their own, so `until` cuts nothing short."""
        candidates: dict[str, Candidate] = {}
        for rows, found in self._in_batches(partial(_estimate, rivals=rivals), genes):
            for identity, candidate in found.items():
                if identity not in known:
                    candidates.setdefault(identity, candidate._replace(row=int(rows[candidate.row])))
        return candidates

    def confirm(self, genes: np.ndarray, trials: list[Trial]) -> list[Trial]:
        return [trial for _, batch in self._in_batches(_confirm, genes) for trial in batch]

    def spread(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        with self._blaming_the_cluster():
            futures = [
                self._client.submit(function, *arguments, pure=False, priority=-place)
                for place, arguments in enumerate(calls)
            ]
            for future in as_completed(futures, loop=self._client.loop):
                yield future.result()

    def close(self) -> None:
        super().close()
        if self._client.status == "running":
            with suppress(OSError):
                self._client.unregister_worker_plugin(self._plugin)

    def _in_batches(self, function: Callable[..., Any], genes: np.ndarray) -> list[tuple[np.ndarray, Any]]:
        with self._blaming_the_cluster():
            self.jobs = max(sum(self._client.nthreads().values()), 1)
            batches = [
                rows for rows in np.array_split(range(len(genes)), _BATCHES_A_THREAD * self.jobs) if len(rows)
            ]
            futures = [
                self._client.submit(function, self._plugin, genes[rows], pure=False) for rows in batches
            ]
            return list(zip(batches, self._client.gather(futures), strict=True))

    @contextmanager
    def _blaming_the_cluster(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker:
            raise ToolError(
                "workers of the cluster keep dying, perhaps for lack of memory; the same command resumes"
            ) from None
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise ToolError(f"the scheduler at {self._address} was lost; the same command resumes") from None


class _Resident(WorkerPlugin):
    def __init__(self, task: Task, options: ExploreOptions) -> None:
        self.task, self._options = replace(task, refit=None), replace(options, jobs=1)
        self._scoring: Scoring | None = None

    @property
    def scoring(self) -> Scoring:
        """Built on first use: in `setup` it would keep the worker from answering the scheduler."""
        with _BUILDING:
            self._scoring = self._scoring or Scoring(self.task, self._options)
            return self._scoring


def _resident(plugin: str) -> Any:
    return get_worker().plugins[plugin]


def _estimate(plugin: str, genes: np.ndarray, rivals: Rivals) -> dict[str, Candidate]:
    candidates = _resident(plugin).scoring.estimate(genes, (), rivals)
    return {name: found._replace(trial=_figures_of(found.trial)) for name, found in candidates.items()}


def _confirm(plugin: str, genes: np.ndarray) -> list[Trial]:
    trials = _resident(plugin).scoring.confirm(genes, [Trial(None) for _ in genes])
    return [_figures_of(trial) for trial in trials]


def _figures_of(trial: Trial) -> Trial:
    return replace(trial, design=None, answers=None)
