"""The gallery, an analysis's page and a fit's report, in headless Chromium."""

import os
import shutil
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd
import pytest

import workbench as wb
from workbench.api.reporting.report import write_report
from workbench.cli import main
from workbench.models import LinearRegression

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PHONE = {"width": 360, "height": 740}
NAMES = ["<script>console.error('ran')</script>", "<img src=x> $x$", "long_" * 30]

# A table or a listing may scroll sideways in its own box. Nothing else may leave the screen.
OVERFLOWING = """() => [...document.querySelectorAll("html, body *")]
    .filter(e => !e.parentElement?.closest(".wide, pre"))
    .filter(e => e.getBoundingClientRect().right > innerWidth + 0.5
        || (!e.matches(".wide, pre") && e.clientWidth && e.scrollWidth > e.clientWidth + 1))
    .map(e => e.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not os.environ.get("WORKBENCH_REQUIRE_BROWSER"):
        pytest.importorskip("playwright")
        if not chromium:
            pytest.skip("there is no chromium on PATH")
    assert chromium, "WORKBENCH_REQUIRE_BROWSER is set, but there is no chromium on PATH."
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    out = tmp_path_factory.mktemp("site")
    assert main(["run", "linear-regression", "--out", str(out)]) == 0
    model, data = LinearRegression.example()
    fit = wb.fit(model, {"X": pd.DataFrame(data["X"], columns=NAMES), "y": data["y"]})
    write_report(fit, out / "fit.html")
    return out


def faults_of(browser, path):
    """Open a page on a phone, with everything unfolded. Return it and what is wrong with it."""
    tab, faults = browser.new_page(viewport=PHONE), []

    def only_beside_the_page(route):
        if route.request.url.startswith(path.parent.as_uri()):
            route.continue_()
        else:
            faults.append(f"outside request: {route.request.url}")
            route.abort()

    tab.route("**/*", only_beside_the_page)
    tab.on("console", lambda said: said.type == "error" and faults.append(f"console: {said.text}"))
    tab.on("pageerror", lambda error: faults.append(f"script: {error}"))
    tab.goto(path.as_uri())
    tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    broken = "[...document.images].filter(i => !i.naturalWidth).map(i => i.src.slice(0, 80))"
    faults += [f"broken image: {source}" for source in tab.evaluate(broken)]
    faults += [f"overflow: {element}" for element in tab.evaluate(OVERFLOWING)]
    for link in map(urlparse, tab.evaluate("[...document.links].map(a => a.href)")):
        found = link.scheme == "file" and os.path.isfile(url2pathname(link.path))
        if not found or (link.fragment and not tab.locator(f"#{link.fragment}").count()):
            faults.append(f"broken link: {link.geturl()}")
    return tab, faults


def test_the_gallery_leads_to_an_analysis(browser, site):
    tab, faults = faults_of(browser, site / "index.html")
    assert not faults
    assert tab.locator(".card img").count() == 1
    tab.locator(".card").click()
    tab.wait_for_url("**/linear-regression/report.html")


@pytest.mark.parametrize("name", ["fit.html", "linear-regression/report.html"])
def test_a_report_stands_alone_and_renders_its_mathematics(browser, site, tmp_path, name):
    tab, faults = faults_of(browser, shutil.copy(site / name, tmp_path / "alone.html"))
    assert [fault for fault in faults if not fault.endswith("/index.html")] == []
    assert tab.locator(".verdict, .score").first.bounding_box()["y"] < PHONE["height"] / 2
    assert tab.locator("img").count() >= 7
    # A figure is drawn for this width, not shrunk to it.
    shrinking = "[...document.querySelectorAll('picture img')].map(i => i.width / i.naturalWidth)"
    assert min(tab.evaluate(shrinking)) > 0.8
    base, power = (
        each.bounding_box() for each in tab.locator(".equations msup").first.locator("> *").all()
    )
    assert power["y"] + power["height"] < base["y"] + base["height"]
    assert "\\" not in tab.locator("math").first.text_content()


def test_column_names_are_shown_as_text(browser, site):
    tab, _ = faults_of(browser, site / "fit.html")
    weights = tab.locator("td:first-child", has_text="w[").all_text_contents()
    assert weights[:3] == [f"w[{name}]" for name in NAMES]


def test_each_kind_of_fault_is_noticed(browser, tmp_path):
    (tmp_path / "page").mkdir()
    path = tmp_path / "page" / "bad.html"
    path.write_text(
        '<img src="../outside.png"><a href="#nowhere">link</a><p style="width: 500px">wide</p>'
        "<script>missing()</script>"
    )
    kinds = {fault.partition(":")[0] for fault in faults_of(browser, path)[1]}
    assert kinds >= {
        "outside request",
        "console",
        "script",
        "broken image",
        "overflow",
        "broken link",
    }
