import os
import subprocess
import sys
from pathlib import Path

import pytest

from axcgen.eda import yosys
from axcgen.eda.process import run_tool
from axcgen.errors import InputError, ToolError, ToolTimeout

# A tool with a child of its own, as Yosys has ABC. The pipe stays open for as long as either lives.
WITH_A_CHILD = ["sh", "-c", "exec 4>pipe; sleep 300 & echo started; wait"]


def kept_log(error):
    return Path(str(error.value).rpartition("; see ")[2]).read_text()


def test_a_timeout_ends_the_tool_and_its_children(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        with pytest.raises(ToolTimeout, match="Yosys ran out of time after 2 s") as error:
            run_tool("Yosys", WITH_A_CHILD, tmp_path, timeout=2)
        os.set_blocking(pipe.fileno(), True)
        assert pipe.read() == b""
    assert kept_log(error) == "started\n"


def test_the_tool_ends_when_we_are_killed(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    program = f"import pathlib, axcgen.eda.process as p; p.run_tool('T', {WITH_A_CHILD}, pathlib.Path())"
    with (
        subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as us,
        (tmp_path / "pipe").open() as pipe,
    ):
        us.kill()
        assert pipe.read() == ""


@pytest.mark.parametrize(
    "death",
    [
        "import os; print('mapping', flush=True); os.kill(os.getpid(), 9)",
        "print('mapping'); raise MemoryError('std::bad_alloc')",
        "print('mapping'); exit('ERROR: ABC: execution of command failed: return code 137.')",
    ],
)
def test_running_out_of_memory_is_named(tmp_path, monkeypatch, death):
    monkeypatch.setattr(yosys, "_CHILD", death)
    with pytest.raises(ToolError, match=r"Yosys was killed.*memory") as error:
        yosys.run_yosys([], tmp_path)
    assert "mapping" in kept_log(error)


def test_a_yosys_error_is_quoted(tmp_path):
    (tmp_path / "bad.v").write_text("module m; wire; endmodule")
    with pytest.raises(ToolError, match=r"Yosys failed: bad\.v:1.*syntax error") as error:
        yosys.run_yosys(["read_verilog bad.v"], tmp_path)
    assert "syntax error" in kept_log(error)


def test_the_yosys_on_path_runs_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="no yosys on PATH"):
        yosys.run_yosys([], tmp_path, system=True)
    (tmp_path / "yosys").write_text('#!/bin/sh\necho "Yosys 9.9 $*"\n')
    (tmp_path / "yosys").chmod(0o700)
    assert yosys.run_yosys([], tmp_path, system=True).read_text() == "Yosys 9.9 -s script.ys\n"
    assert "9.9" not in yosys.run_yosys([], tmp_path).read_text()
