import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Where the test set-up installs programs that the system lacks.
os.environ["PATH"] += os.pathsep + str(ROOT / ".tools" / "bin")


def skip_unless(available, reason):
    """Nothing may be missing under CI."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of public tables, images and models."""
    folder = ROOT.parent / "shared" / "data"
    skip_unless(folder.is_dir(), "needs the public data in ../shared/data")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["AXCGEN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def cli():
    """Runs `axcgen`, checks its exit status, and returns the finished process."""

    def run(*words, status=0, **options):
        command = [sys.executable, "-m", "axcgen", *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
