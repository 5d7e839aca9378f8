import json
import os
import subprocess

from axcgen.doctor import find_tools


def test_found_tools_have_their_own_versions(cli):
    tools = {tool["name"]: tool for tool in json.loads(cli("doctor", "--json").stdout)["tools"]}
    banner = subprocess.run(["iverilog", "-V"], capture_output=True, text=True).stdout
    assert f"version {tools['Icarus Verilog']['version']} " in banner
    assert tools["Yosys"]["usable"] and tools["extra onnx"]["usable"]


def test_a_missing_tool_comes_with_its_install_command(cli, tmp_path):
    assert "apt install iverilog" in cli("doctor", env=os.environ | {"PATH": str(tmp_path)}).stdout


def test_an_old_verilator_is_named(tmp_path, monkeypatch):
    (tmp_path / "verilator").write_text("#!/bin/sh\necho Verilator 5.006 2023-01-22\n")
    (tmp_path / "verilator").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    verilator = next(tool for tool in find_tools() if tool.name == "Verilator")
    assert (verilator.version, verilator.usable) == ("5.006 (too old)", False)
