"""The page of `eaves explain --html`, in a browser. $EAVES_SCREENSHOTS names a folder to keep pictures of it in."""

import os
from pathlib import Path

import pytest
from PIL import Image

import readme_picture
from browser import CHROMIUM, Browser
from conftest import ROOT
from explained_models import CLASSIFIER, HOSTILE_NAME, LOOP, explain, with_hostile_names

ZOO = ROOT.parent / "shared/tensorflow/exports/ssdlite_mobilenet_v2_zoo"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium (apt install chromium)")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(eaves, browser):
    """Opens a model's page, returns its report, and checks in the end that the page had no complaint."""

    def open_page(model, *options, scheme="light"):
        report = explain(eaves, model, "--html", "page.html", *options)
        browser.open(eaves.folder / "page.html", scheme)
        return report

    yield open_page
    assert browser.complaints() == []
    assert "NaN" not in browser.evaluate("document.getElementById('page').innerHTML")


def test_it_shows_the_verdict_and_every_step(show, browser):
    report = show(CLASSIFIER)
    assert browser.texts(".verdict li") == report["verdict"]
    assert len(browser.texts("#timeline .mark")) == len(browser.texts(".steps tbody tr")) == len(report["steps"])
    assert len(browser.texts("#roofline .mark")) == sum(step["flops"] > 0 for step in report["steps"])


def test_the_readmes_picture_can_be_taken(eaves):
    explain(eaves, CLASSIFIER, "--html", "page.html")
    readme_picture.take(eaves.folder / "page.html", eaves.folder / "picture.png")
    with Image.open(eaves.folder / "picture.png") as taken, Image.open(readme_picture.PICTURE) as shown:
        assert taken.width == shown.width > taken.height
        assert len(taken.getcolors()) > 100


def test_the_table_sorts_and_filters(show, browser):
    steps = show(CLASSIFIER)["steps"]

    def order():
        return [int(index) for index in browser.texts(".steps tbody tr:not([hidden]) td:first-child")]

    assert order() == sorted(range(len(steps)), key=lambda index: -steps[index]["measured_us"])
    browser.click("th button", "Bytes")
    browser.click("th button", "Bytes")
    assert [steps[index]["bytes"] for index in order()] == sorted(step["bytes"] for step in steps)
    browser.type("Filter steps", "STEM/RELU")
    assert [steps[index]["name"] for index in order()] == ["stem/conv"]


def test_scopes_fold_and_a_search_opens_them(show, browser):
    show(CLASSIFIER)

    def is_visible(label):
        return any(label in text for text in browser.texts(".pane:first-child .item"))

    assert is_visible("BatchNormalization")
    browser.click(".pane:first-child .scope", "stem")
    assert not is_visible("BatchNormalization")
    browser.type("Find a node", "norm")
    browser.click(".results button", "stem/norm")
    assert is_visible("BatchNormalization")
    assert "part of a layer's weights" in browser.texts("#details")[0]
    assert "Conv + 2 more" in browser.texts(".pane:last-child .item.selected")[0]

    assert not is_visible("Tanh")
    browser.type("Find a node", "unused")
    browser.click(".results button")
    assert is_visible("Tanh")


def test_names_stay_text(show, browser):
    show(with_hostile_names())
    browser.type("Find a node", "onerror")
    browser.click(".results button")
    assert HOSTILE_NAME + "stem/conv" in browser.texts("#details dd")
    assert browser.evaluate("[window.injected ?? null, document.images.length]") == [None, 0]


def test_a_comparison_shows_each_case(show, browser):
    comparison = show(CLASSIFIER, "--sweep", "batch=1,4")["comparison"]
    assert browser.texts(".race > b") == ["batch=1", "batch=4"]
    browser.click("button", "batch=4")
    assert browser.texts(".verdict li") == comparison["verdict"] + comparison["cases"][1]["verdict"]


def test_the_roofline_has_the_ceiling_of_the_type_in_use(show, browser):
    show(CLASSIFIER, "--layer-precision", "stem/conv=int8", "--calibrate", "random")
    assert browser.texts("#roofline .strong")[0].startswith("INT8")


def test_a_loop(show, browser):
    report = show(LOOP)
    assert len(browser.texts("#timeline .mark")) == sum(len(step["runs"]) for step in report["steps"])


@pytest.mark.skipif(not ZOO.is_dir(), reason="needs ../shared")
@pytest.mark.parametrize(("scheme", "paper"), [("light", "rgb(246, 246, 243)"), ("dark", "rgb(16, 18, 22)")])
def test_a_large_graph_opens_folded(show, browser, scheme, paper):
    show(ZOO / "frozen_inference_graph.pb", "-i", ZOO / "input.npy", scheme=scheme)
    assert browser.evaluate("getComputedStyle(document.body).backgroundColor") == paper
    assert "Before: 8,131 nodes" in browser.texts(".pane h3")
    assert len(browser.texts(".item, .scope")) < 300
    browser.type("Find a node", "non_max_suppression_42/NonMaxSuppressionV2")
    browser.click(".results button", "NonMaxSuppressionV2 ")
    assert any("NonMaxSuppressionV2" in text for text in browser.texts(".pane:first-child .item.selected"))
    if folder := os.environ.get("EAVES_SCREENSHOTS"):
        browser.screenshot(Path(folder) / f"{scheme}.png")
