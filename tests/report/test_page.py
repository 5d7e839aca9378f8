"""The pages in Chromium."""

import shlex
import shutil

import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import recall_score

from tests.conftest import skip_unless

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    skip_unless(program, "needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a file offline. The page must ask for nothing else, and raise no error."""
    page, events = browser.new_page(offline=True), []
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))
    page.on("pageerror", events.append)
    page.on("console", lambda message: events.append(message.text))

    def go(path):
        page.goto(path.as_uri())
        return page

    yield go
    page.close()
    assert not events


def shown(page):
    return page.locator("#points > section:visible")


def cells(table):
    rows = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return table.locator("tbody tr").evaluate_all(rows)


def test_a_click_shows_the_point(visit, forest_run, digits, tmp_path):
    page = visit(forest_run.report(tmp_path / "page.html"))
    assert shown(page).locator("h2").inner_text() == f"Point {forest_run.figures()['id']} loss:1"
    X, y = digits[2]
    assert len(forest_run.front) > 2
    for at, point in enumerate(forest_run.front):
        page.locator(f"#mark-{at}").click()
        command = ["axcgen", "verilog", str(forest_run.folder), "--point", point["id"], "-o", "rtl"]
        assert shlex.split(shown(page).locator("code").inner_text()) == command
        resources = {name: own for name, own, _ in cells(shown(page).locator(".resources"))}
        assert (resources["LUTs (yosys)"], resources["leaves"]) == (
            f"{point['cost']:,}",
            str(point["leaves"]),
        )
        recalls = recall_score(y, forest_run.point(point["id"]).predict(X), average=None)
        expected = [
            (name, f"{100 * recall:.1f}") for name, recall in zip(sorted(set(y)), recalls, strict=True)
        ]
        assert [(row[0], row[3]) for row in cells(shown(page).locator(".classes"))] == expected
    page.locator("#front tbody tr").first.click()
    assert shown(page).locator("h2").inner_text().startswith("Point p01")
    page.keyboard.press("Tab")
    assert shown(page).locator("h2").inner_text().startswith("Point p02")


def test_users_text_stays_text_and_the_papers_plots_are_drawn(visit, forest_run, tmp_path):
    page = visit(forest_run.report(tmp_path / "page.html"))
    assert page.title() == "<b>my $run$ · axcgen"
    assert "<script>document.title='ran'</script>" in shown(page).inner_text()
    assert (page.locator("script").count(), page.locator("img, b").count()) == (1, 0)
    for plot in ("impurity", "perturbation", "estimate-error", "rows-scored"):
        assert page.locator(f"#{plot} svg").bounding_box()["height"] > 150
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_networks_layers(visit, network_run, tmp_path):
    page = visit(network_run.report(tmp_path / "page.html"))
    page.locator("#front tbody tr").first.click()
    rows, point = cells(shown(page).locator(".layers")), network_run.front[0]
    assert [row[:2] for row in rows] == [[layer["name"], layer["multiplier"]] for layer in point["layers"]]
    assert sum(float(row[3]) for row in rows) == pytest.approx(100 * point["cost"], abs=0.3)
    assert float(rows[-1][5]) > 0


def test_a_kernels_outputs(visit, kernel_run, tmp_path):
    page = visit(kernel_run.report(tmp_path / "page.html"))
    rows = cells(shown(page).locator(".classes"))
    assert [row[0] for row in rows] == ["<i>sum", "first"]
    assert sum(float(row[3]) for row in rows) / 2 == pytest.approx(
        kernel_run.figures()["heldout_accuracy"], abs=0.1
    )


def test_a_comparison_and_notebook_cells(visit, forest_run, tmp_path):
    compared = forest_run.compare(forest_run)
    compared.save(tmp_path / "both.html")
    (tmp_path / "cell.html").write_text(compared._repr_html_())
    for name in ("both.html", "cell.html"):
        page = visit(tmp_path / name)
        assert cells(page.locator("table"))[0][1] == str(forest_run.folder)
        assert str(forest_run.folder) in page.locator("svg").text_content()
    (tmp_path / "cell.html").write_text(forest_run._repr_html_())
    page = visit(tmp_path / "cell.html")
    assert len(cells(page.locator("table"))) == page.locator("[id^=mark-]").count() == len(forest_run.front)
