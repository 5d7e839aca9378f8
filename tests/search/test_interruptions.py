"""Kills, full disks and commands at once leave a run that is whole or resumes."""

import resource
import subprocess
import sys

import pytest
from sklearn.datasets import load_wine

import axcgen
from axcgen.search.folder import RunFolder

OPTIONS = {"trees": 3, "depth": 2, "population": 8, "generations": 20, "method": "paper", "jobs": 1}
WORDS = [f"--{name}={value}" for name, value in OPTIONS.items()]

# Forks start warm, so that the kills fall in the work and not in the imports. Polars hangs in a fork.
KILLER = f"""
import os, random, signal, time
import axcgen
from sklearn.datasets import load_wine

def explore(folder):
    return axcgen.explore(*load_wine(return_X_y=True), output=folder, **{OPTIONS!r}).front

explore("warm")
started, whole = time.time(), explore("whole")
seconds, unfinished = time.time() - started, 0
random.seed(0)
for attempt in range(20):
    if not (child := os.fork()):
        explore(str(attempt))
        os._exit(0)
    time.sleep(random.uniform(0, 1.1 * seconds))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    unfinished += os.path.exists(f"{{attempt}}/journal.jsonl")
    assert explore(str(attempt)) == whole
    assert all(axcgen.open_run(str(attempt)).point(point["id"]) for point in whole)
print(unfinished)
"""


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "wine.csv"
    load_wine(as_frame=True).frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def front(table):
    return axcgen.explore(table, **OPTIONS).front


def test_twenty_kills_at_random_moments(front, tmp_path):
    assert int(subprocess.check_output([sys.executable, "-c", KILLER], cwd=tmp_path)) >= 3
    assert axcgen.open_run(tmp_path / "19").front == front


def test_full_disk_gets_one_line_and_the_run_resumes(cli, table, front, tmp_path):
    def files_stop_growing():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))

    failed = cli("explore", table, *WORDS, "-o", tmp_path / "run", status=2, preexec_fn=files_stop_growing)
    assert failed.stderr.splitlines()[-1] == f"axcgen: {tmp_path / 'run' / 'journal.jsonl'}: File too large"
    assert axcgen.explore(table, output=tmp_path / "run", **OPTIONS).front == front


def test_unwritable_folder_is_named_before_the_search(cli, table):
    failed = cli("explore", table, *WORDS, "-o", table / "run", status=2)
    assert str(table) in failed.stderr.splitlines()[-1] and "Training" not in failed.stderr


def test_second_command_on_a_folder_is_refused_and_changes_nothing(table, front, tmp_path):
    run = axcgen.explore(table, output=tmp_path, **OPTIONS)
    with RunFolder(tmp_path).locked():
        with pytest.raises(axcgen.InputError, match="being written by another axcgen command"):
            axcgen.explore(table, output=tmp_path, overwrite=True, seed=1, **OPTIONS)
        assert axcgen.open_run(tmp_path).front == run.front == front
