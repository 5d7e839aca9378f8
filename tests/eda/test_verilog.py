import hashlib
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from axcgen.eda.rtl import Rtl
from axcgen.eda.verilog import generate
from axcgen.eda.yosys import run_yosys
from axcgen.errors import InputError
from axcgen.options import CircuitOptions
from tests.conftest import ROOT, skip_unless
from tests.toy import Toy


@pytest.fixture(scope="module")
def rtl():
    return generate(Toy(heavy=True), CircuitOptions(name="beans", scores=True))


def test_ports_are_those_of_axi4_stream(rtl, tmp_path):
    rtl.write(tmp_path)
    run_yosys(["read_verilog beans.v", "proc", "write_json ports.json"], tmp_path)
    ports = json.loads((tmp_path / "ports.json").read_text())["modules"]["beans"]["ports"]
    inputs = {
        "clk": 1,
        "rst": 1,
        "s_axis_tdata": 16,
        "s_axis_tvalid": 1,
        "s_axis_tlast": 1,
        "m_axis_tready": 1,
    }
    outputs = {"s_axis_tready": 1, "m_axis_tdata": 40, "m_axis_tvalid": 1, "m_axis_tlast": 1}
    for direction, expected in (("input", inputs), ("output", outputs)):
        assert {
            n: len(port["bits"]) for n, port in ports.items() if port["direction"] == direction
        } == expected


def test_modules_are_prefixed_and_the_text_is_plain(rtl):
    assert list(rtl.modules) == ["beans", "beans_product", "beans_scores", "beans_vote"]
    assert rtl.parts == {"scores": "beans_scores", "vote": "beans_vote"}
    assert not re.search(r"\\\S*[.$]|always @\*|\.py", rtl.text)


def test_two_names_define_no_module_twice(rtl, tmp_path):
    rtl.write(tmp_path)
    other = generate(Toy(heavy=True), CircuitOptions(name="peas"))
    other.write(tmp_path)
    assert not set(rtl.modules) & set(other.modules)
    run_yosys(["read_verilog beans.v peas.v", "hierarchy -check"], tmp_path)


@pytest.mark.parametrize("command", [["iverilog", "-g2005", "-tnull"], ["verilator", "--lint-only"]])
def test_loads_without_a_warning(rtl, tmp_path, command):
    skip_unless(shutil.which(command[0]), f"needs {command[0]}")
    done = subprocess.run([*command, rtl.write(tmp_path)], capture_output=True, text=True)
    assert done.returncode == 0
    assert "warning" not in done.stderr.lower()


def test_another_process_writes_the_same_bytes(rtl, tmp_path):
    program = (
        "import sys, tests.toy as t; t.toy_point(heavy=True).verilog(sys.argv[1], name='beans', scores=True)"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    subprocess.run([sys.executable, "-c", program, tmp_path], cwd=ROOT, env=environment, check=True)
    assert hashlib.sha256((tmp_path / "beans.v").read_bytes()).hexdigest().startswith(rtl.fingerprint)


@pytest.mark.parametrize("name", ["module", "logic", "xor"])
def test_a_keyword_is_refused_as_a_name(name):
    with pytest.raises(InputError, match="keyword"):
        generate(Toy(), CircuitOptions(name=name))


def test_a_written_circuit_reads_back(rtl, tmp_path):
    rtl.write(tmp_path)
    assert Rtl.read(tmp_path) == rtl
    assert Rtl.read(tmp_path).options == CircuitOptions(name="beans", scores=True)


def test_a_folder_without_exactly_one_circuit_is_refused(rtl, tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        Rtl.read(tmp_path / "absent")
    with pytest.raises(InputError, match=r"has no NAME\.v"):
        Rtl.read(tmp_path)
    rtl.write(tmp_path)
    generate(Toy(), CircuitOptions()).write(tmp_path)
    with pytest.raises(InputError, match="axc, beans; pick one with --name"):
        Rtl.read(tmp_path)
    assert Rtl.read(tmp_path, "beans") == rtl


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:50],
        lambda text: "[]",
        lambda text: text.replace('"top": "beans"', '"top": "beans; stat"'),
        lambda text: text.replace('"latency": 1', '"latency": "1; $stop"'),
        lambda text: text.replace("scores.y", "scores.y); $stop; //"),
    ],
)
def test_a_damaged_manifest_is_refused(rtl, tmp_path, damage):
    manifest = rtl.write(tmp_path).with_suffix(".json")
    manifest.write_text(damage(manifest.read_text()))
    with pytest.raises(InputError, match=r"beans\.json is damaged"):
        Rtl.read(tmp_path)
