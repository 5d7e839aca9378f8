"""The built wheel, outside the checkout and read-only."""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.conftest import ROOT

NETWORK = """
from sklearn.datasets import load_iris
from sklearn.neural_network import MLPClassifier
import axcgen

X, y = load_iris(return_X_y=True)
model = MLPClassifier((4,), solver="lbfgs", random_state=1).fit(X[::2], y[::2])
run = axcgen.explore(X[1::2], y[1::2], model=model, method="paper", population=4, generations=1, jobs=1)
run.point().verilog("network")
check = run.point().simulate(X, rows=5, rtl="network")
print(axcgen.sim.__file__, check["rows"], check["mismatches"], sep="\\n")
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    site = folder / "site"
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    # Permissions don't stop root, but a file in the place of each cache folder does.
    for package in {path.parent for path in site.rglob("*.py")}:
        (package / "__pycache__").touch()
    contents = sorted(site.rglob("*"))
    for path in contents:
        path.chmod(0o555)
    yield site
    for path in contents:
        path.chmod(0o755)
    assert sorted(site.rglob("*")) == contents


@pytest.fixture(scope="module")
def environment(site):
    return os.environ | {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(site.with_name("user cache"))}


def test_it_installs_one_name_and_no_training_framework(site):
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["axcgen"]
    lines = next(site.glob("*.dist-info/METADATA")).read_text().splitlines()
    core = [line for line in lines if line.startswith("Requires-Dist") and "extra ==" not in line]
    assert core and not any("torch" in line or "tensorflow" in line for line in core)


def test_the_demo_and_its_report(cli, environment, tmp_path):
    printed = cli("demo", cwd=tmp_path, env=environment).stdout
    assert "(icarus): 500 rows, 0 mismatches" in printed and "Point exact" not in printed
    assert "Accuracy by class" in (tmp_path / "axcgen-demo/report.html").read_text()
    no_simulator = cli("demo", cwd=tmp_path, env=environment | {"PATH": str(tmp_path)}).stdout
    assert "checked in Amaranth's simulator" in no_simulator and "0 mismatches" in no_simulator


def test_a_network_is_generated_and_simulated(site, environment, tmp_path):
    printed = subprocess.check_output(
        [sys.executable, "-c", NETWORK], cwd=tmp_path, env=environment, text=True
    )
    assert printed.splitlines() == [str(site / "axcgen/sim/__init__.py"), "5", "0"]
