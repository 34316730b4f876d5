"""Searching, keys, zoom and themes, on one page of a training loop."""

import re

import numpy as np
import pytest

from replay.report.page import error_page
from tests.replay.report.test_error_page import chain, report_of
from tests.tracer.pictures.test_page import bare_trace, numbers
from tracer.tools.graph import write_graph
from tracer.trace.model import Frame
from tracer.trace.schema import Evidence, Input

CALLS = 527
MAIN = Frame("<module>", "/work/digits.py", 17, own=True)
STACKS = [
    (Frame("_forward_pass", "/lib/_multilayer_perceptron.py", 176), MAIN),
    (Frame("_backprop", "/lib/_multilayer_perceptron.py", 379), MAIN),
    *(
        (Frame("<module>", f"/work/{file}", line, own=True),)
        for file, line in (("relu.py", 13), ("many.py", 122), ("examples/lu.py", 13))
    ),
    (Frame("<module>", "/work/many.py", 12, own=True),),
]


@pytest.fixture(scope="module")
def loop_file(tmp_path_factory):
    """Five calls a turn, in buffers that later turns use again. The last call has 39 inputs."""
    folder = tmp_path_factory.mktemp("loop")
    site = [call % 5 for call in range(CALLS - 2)] + [5, 5]
    edges = [(call, call + 1, Input.A, Evidence.EXACT) for call in range(CALLS - 3) if call % 5 < 4]
    edges += [(call, call + 7, Input.B, Evidence.ADDRESS) for call in range(0, CALLS - 9, 3)]
    edges += [(call, CALLS - 1, Input.A, Evidence.EXACT) for call in range(100, 139)]
    with bare_trace(folder / "trace.h5", site, edges, stacks=STACKS) as trace:
        write_graph(trace, folder / "loop.html")
    return folder / "loop.html"


@pytest.fixture
def page(viewer, loop_file):
    viewer.open(loop_file)
    return viewer


def selected(page):
    return page.text("#details h2 span") if page.tab.is_visible("#details") else None


def scale(page):
    return page.tab.evaluate("document.getElementById('scene').getCTM().a")


def test_a_found_call_is_lit_as_a_clicked_one_and_escape_only_leaves_the_field(page):
    def marks():
        return [numbers(page.boxes(f".call.{x}")) for x in ("selected", "up", "down", "dim")]

    page.press("a")
    page.box("#13 ").click()
    clicked = marks()
    assert clicked[:3] == [{13}, {10, 11, 12}, {14}]
    page.press("/", *"#13", "Enter")
    assert marks() == clicked
    page.press("Escape")
    assert marks() == clicked and page.count("#search:focus") == 0
    page.press("Escape")
    assert not any(marks()) and page.tab.input_value("#search") == ""


def test_what_the_page_shows_is_found_and_a_number_is_matched_whole(page):
    expected = {
        "digits.py:17 via _forward_pass:176": 0,
        "digits.py:17 via _multilayer_perceptron.py:379": 1,
        "via _multil…ptron.py:379": 1,
        "examples/lu.py:13": 4,
        "lu.py:13": 4,
        "elu.py:13": 2,
        "many.py:12": 5,
        "many.py:122": 3,
        "many.py:122 · site 000000000003": 3,
    }
    for query, site in expected.items():
        page.tab.fill("#search", query)
        assert page.text("#ranking th") == "1 site found", query
        page.press("Enter")
        assert f"site {site:012x}" in page.text("#details"), query
    for query in ("call 13", "Call #13", "#13 many.py:122"):
        page.find(query)
        assert selected(page).startswith("Call 13 ")
    for query in ("many.py:1", "#527", "11x1x1", "a(b["):
        page.find(query)
        assert page.text("#ranking th") == "0 sites found", query


def test_every_neighbour_can_be_listed(page):
    page.find(f"#{CALLS - 1}")
    page.tab.click("#details >> text=and 31 more")
    assert [int(x) for x in re.findall(r"#(\d+) ", page.text("#details"))] == [*range(100, 139)]
    assert "more" not in page.text("#details")


def test_keys_keep_the_selection_and_the_focus_and_scroll_the_panel(page):
    page.find("#510")
    page.press("?", "Escape")
    assert not page.tab.is_visible("#help") and selected(page).startswith("Call 510 ")
    page.tab.focus("#details button[name=next]")
    page.press("Enter", "Enter")
    assert selected(page).startswith("Call 520 ")
    page.press("Enter", "Shift+Tab", "Enter")  # the site's last call has no next
    assert selected(page).startswith("Call 515 ")

    page.resize(1280, 400)
    page.press("Escape")
    for click, key in (("#ranking .link", "PageDown"), (".box", "PageDown"), ("dd", "ArrowDown")):
        page.tab.click(f"main {click}")
        page.tab.evaluate("document.getElementById('side').scrollTop = 0")
        page.press(key)
        page.tab.wait_for_function("() => document.getElementById('side').scrollTop > 30")


def test_many_calls_are_readable_and_the_user_s_zoom_is_kept(page):
    page.press("a")
    frame = page.tab.locator("#graph").bounding_box()
    places = page.tab.eval_on_selector_all(
        "#graph .face", "all => all.map(face => face.getBoundingClientRect().toJSON())"
    )
    in_sight = [place["bottom"] < frame["y"] + frame["height"] for place in places]
    assert 11 * scale(page) >= 9 and all(in_sight[:12])
    assert all(place["left"] > 0 and place["right"] < frame["width"] for place in places)

    page.press("+", "+", "ArrowDown")
    view = page.tab.get_attribute("#scene", "transform")
    page.resize(1000, 700)
    assert page.tab.get_attribute("#scene", "transform") == view


def test_a_long_loop_is_advised_to_probe_one_turn(page):
    assert "from one turn of the loop (7 calls)" in page.text("#cards")


CONTRASTS = """() => {
    const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
    const linear = (x) => (x <= 10 ? x / 3294 : ((x / 255 + 0.055) / 1.055) ** 2.4);
    const light = (colour) =>
        [0.2126, 0.7152, 0.0722].reduce((sum, w, i) => sum + w * linear(channels(colour)[i]), 0.05);
    const behind = (element) => {
        const shape = element.parentNode.querySelector(":scope > :is(.face, rect:only-of-type)");
        if (shape) return getComputedStyle(shape).fill;
        const colour = getComputedStyle(element).backgroundColor;
        return channels(colour)[3] === 0 ? behind(element.parentNode) : colour;
    };
    const hasText = (element) => [...element.childNodes].some((node) => node.data?.trim());
    return [...document.querySelectorAll("header *, main *")]
        .filter((element) => hasText(element) && element.getClientRects().length)
        .map((element) => {
            const style = getComputedStyle(element);
            const ink = light(element.matches("text") ? style.fill : style.color);
            const ground = light(behind(element));
            return [Math.max(ink / ground, ground / ink), ground, element.textContent];
        });
}"""


def test_the_page_follows_the_system_s_theme_and_is_legible_in_both(viewer, loop_file, tmp_path):
    edges = [(call, call + 1, Input.A, Evidence.PROBED, 0, 30) for call in range(5)]
    with chain(tmp_path, 6, edges) as trace:
        report = report_of(trace, [1e-7, 3e-4] + [1e-7] * 4, [0, 3e-4, 3e-3, 0.15, 1, None])
        (tmp_path / "errors.html").write_text(error_page(report, trace, "plan.yaml"))
    for path in (loop_file, tmp_path / "errors.html"):
        viewer.open(path)
        viewer.press("j")
        plots = set()
        for theme in ("dark", "light"):
            viewer.tab.emulate_media(color_scheme=theme)
            viewer.settle()
            texts = viewer.tab.evaluate(CONTRASTS)
            assert len(texts) > 50 and min(texts)[0] > 3.5, min(texts)
            assert (np.median([ground for _, ground, _ in texts]) < 0.1) == (theme == "dark")
            plots.add(viewer.tab.evaluate("document.getElementById('plot').toDataURL()"))
    assert len(plots) == 2

    viewer.press("+")
    zoomed = scale(viewer)
    viewer.tab.click("[data-paint=local]")
    assert scale(viewer) == zoomed
