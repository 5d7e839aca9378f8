import os
import subprocess
import sys
import zipfile

from tests.conftest import ROOT


def test_built_wheel_runs_the_demo_outside_the_checkout(cli, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["axcgen"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    where = [sys.executable, "-c", "import axcgen.sim; print(axcgen.sim.__file__)"]
    assert subprocess.check_output(where, cwd=tmp_path, env=environment, text=True).startswith(str(site))

    assert "(icarus): 500 rows, 0 mismatches" in cli("demo", cwd=tmp_path, env=environment).stdout
    no_simulator = cli("demo", cwd=tmp_path, env=environment | {"PATH": str(tmp_path)}).stdout
    assert "checked in Amaranth's simulator" in no_simulator and "0 mismatches" in no_simulator
