"""Searches on a real Dask cluster, whose workers are processes of this machine."""

import os
import signal
import socket

import pytest
from distributed import LocalCluster
from sklearn.datasets import load_iris, load_wine

import axcgen
from axcgen.search import cluster as cluster_module
from axcgen.search.cluster import ClusterScoring

FOREST = {"trees": 3, "depth": 3, "population": 10, "generations": 5, "keep_structure": True}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


def test_front_is_the_local_one_though_a_worker_is_killed(cluster, monkeypatch):
    estimate, generations = ClusterScoring.estimate, []

    def kill_midway(self, genes, known):
        generations.append(genes)
        if len(generations) == 3:
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
        return estimate(self, genes, known)

    monkeypatch.setattr(ClusterScoring, "estimate", kill_midway)
    X, y = load_wine(return_X_y=True)
    remote = axcgen.explore(X, y, scheduler=cluster.scheduler_address, **FOREST)
    assert len(generations) == 5 and {point["cost_source"] for point in remote.front} == {"yosys"}
    assert remote.front == axcgen.explore(X, y, **FOREST).front


def test_unreachable_scheduler_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECTING_SECONDS", 0.5)
    with socket.socket() as never_listens:
        never_listens.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{never_listens.getsockname()[1]}"
        with pytest.raises(axcgen.InputError, match=f"no Dask scheduler answers at {address}"):
            axcgen.explore(*load_iris(return_X_y=True), scheduler=address, output=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_lost_scheduler_leaves_a_run_that_resumes(tmp_path, monkeypatch):
    doomed = LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    )
    estimate, generations = ClusterScoring.estimate, []

    def close_midway(self, genes, known):
        generations.append(genes)
        if len(generations) == 2:
            doomed.close()
        return estimate(self, genes, known)

    monkeypatch.setattr(cluster_module, "_CONNECTING_SECONDS", 1)
    monkeypatch.setattr(ClusterScoring, "estimate", close_midway)
    X, y = load_wine(return_X_y=True)
    with pytest.raises(axcgen.ToolError, match="was lost; the same command resumes"):
        axcgen.explore(X, y, scheduler=doomed.scheduler_address, output=tmp_path / "run", **FOREST)
    assert (
        axcgen.explore(X, y, output=tmp_path / "run", **FOREST).front == axcgen.explore(X, y, **FOREST).front
    )
