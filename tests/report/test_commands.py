import copy
import csv
import io
import json
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest

import axcgen
from axcgen.cli.front import print_front
from axcgen.report.spreadsheet import front_csv


def test_report_writes_a_small_page_and_its_plots(cli, forest_run, tmp_path):
    folder = shutil.copytree(forest_run.folder, tmp_path / "run")
    assert cli("report", folder, "--plots", tmp_path / "plots").stdout == f"{folder / 'report.html'}\n"
    page = (folder / "report.html").read_bytes()
    assert len(page) < 200_000
    assert axcgen.open_run(folder).report(tmp_path / "again.html").read_bytes() == page
    names = {path.stem: ElementTree.parse(path).getroot().tag for path in (tmp_path / "plots").iterdir()}
    expected = ("front", "impurity", "perturbation", "estimate-error", "rows-scored")
    assert names == dict.fromkeys(expected, "{http://www.w3.org/2000/svg}svg")


def test_report_overwrites_nothing_but_a_page(forest_run, tmp_path):
    (tmp_path / "rows.csv").write_text("1,2")
    for name, cause in (
        ("rows.csv", "is kept"),
        ("", "is a folder"),
        ("rows.csv/a.html", "can't be written"),
    ):
        with pytest.raises(axcgen.InputError, match=cause):
            forest_run.report(tmp_path / name)
    assert (tmp_path / "rows.csv").read_text() == "1,2"


def test_a_front_of_the_exact_design_alone(forest_run, tmp_path):
    run = axcgen.open_run(shutil.copytree(forest_run.folder, tmp_path / "run"))
    for point in run.front[:-1]:
        run.discard(point["id"])
    assert "1 design," in run.report().read_text()


def test_compare(cli, forest_run, tmp_path):
    other = axcgen.open_run(shutil.copytree(forest_run.folder, tmp_path / "other"))
    other.discard("p01")
    done = cli("compare", forest_run.folder, other.folder, "--json", "-o", tmp_path / "both.svg")
    whole, part = json.loads(done.stdout)["runs"]
    assert whole["hypervolume"] > part["hypervolume"]
    assert str(forest_run.folder) in "".join(ElementTree.parse(tmp_path / "both.svg").getroot().itertext())
    assert "100%" in cli("compare", forest_run.folder, other.folder).stdout.splitlines()[1]
    assert "two or more" in cli("compare", other.folder, status=2).stderr


def test_csv_holds_the_json(cli, forest_run, network_run):
    table = pd.read_csv(io.StringIO(cli("front", forest_run.folder, "--csv").stdout))
    pd.testing.assert_frame_equal(table, pd.DataFrame(forest_run.front))
    layer = network_run.front[0]["layers"][1]
    assert pd.read_csv(io.StringIO(network_run.to_csv()))[f"{layer['name']}.macs"][0] == layer["macs"]


def test_csv_text_is_never_a_formula():
    point = {"loss": -0.5, "summary": "\t=1+1", "layers": [{"name": "@a", "multiplier": "-b,\n+c"}]}
    rows = list(csv.reader(io.StringIO(front_csv([point]))))
    assert rows == [["loss", "summary", "'@a.multiplier"], ["-0.5", "'=1+1", "'-b, +c"]]


@pytest.mark.parametrize("name", ["forest_run", "network_run", "kernel_run"])
def test_the_table_fits_100_columns_unless_wide(request, name, capsys):
    run = axcgen.Run({"front": copy.deepcopy(request.getfixturevalue(name).summary)}, None, None)
    run.summary["metric"] = "balanced"
    run.annotate("p01", summary="long " * 30, logic_depth=17, cost=1_234_567, fmax_mhz=48.0)
    print_front(run)
    narrow = capsys.readouterr().out
    assert max(map(len, narrow.splitlines())) <= 100
    assert "1,234,567" in narrow and " 48 " in narrow and "balanced" in narrow
    print_front(run, wide=True)
    assert ("long " * 30).strip() in capsys.readouterr().out
