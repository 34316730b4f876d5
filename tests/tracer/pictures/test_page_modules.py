"""The page of a PyTorch model, folded by module, and of operations other than gemm."""

from dataclasses import replace
from itertools import combinations

import pytest

from replay.report.page import error_page
from tests.replay.report.test_error_page import report_of
from tests.tracer.pictures.test_page import MARKUP, bare_trace, numbers
from tracer.specs.abi import Fill, Operation, Side
from tracer.trace.schema import Evidence, Input

LAYER = {"attn.qkv": [0], "attn": [1, 2], "attn.out": [3], "mlp.up": [4], "mlp.down": [5]}
"""The sites of each module's own calls."""
CALLS = [
    *(
        (f"net.h.{layer}.{name}", site)
        for layer in range(12)
        for name, sites in LAYER.items()
        for site in sites
    ),
    ("head", 6),
    ("", 7),
]
LAYERS = [f"net.h.{layer}" for layer in range(12)]


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    """A chain through twelve layers, whose error jumps in the attention of layer 3."""
    folder = tmp_path_factory.mktemp("model")
    modules, site = zip(*CALLS, strict=True)
    edges = [(call, call + 1, Input.A, Evidence.EXACT) for call in range(len(CALLS) - 1)]
    total = [1e-4 if call < 20 else 5e-3 for call in range(len(CALLS))]
    with bare_trace(folder / "trace.h5", site, edges, modules=modules) as trace:
        report = report_of(trace, [1e-4] * len(CALLS), total)
        rough = report.calls[6]
        report.calls[6] = replace(rough, total=replace(rough.total, estimated=True))
        (folder / "model.html").write_text(error_page(report, trace, "plan.yaml"))
    return folder / "model.html"


@pytest.fixture
def page(viewer, model_file):
    viewer.open(model_file)
    return viewer


def titles(page, kind=""):
    return page.tab.locator(f"#graph .box{kind} .title").all_text_contents()


def test_a_model_opens_at_its_layers_and_folds_level_by_level(page):
    assert titles(page) == [*LAYERS, "head", "prog.py:7"]
    assert page.count("#graph .arrow") == 13 and page.text("#level") == "level 2 of 4"
    assert "6 calls" in page.boxes()[3] and "total 5.0e-03 amplified ×50" in page.boxes()[3]
    assert "total ~1.0e-04" in page.boxes()[1] and "total 1.0e-04" in page.boxes()[2]
    assert page.text(".card.amplified .headline") == "×50 at net.h.3.attn"
    assert page.text("#ranking th") == "14 modules"

    page.press("<", "<")
    assert titles(page) == ["net.h", "head", "prog.py:7"]
    page.press(">", ">")
    assert titles(page)[:3] == ["net.h.0.attn", "net.h.0.mlp", "net.h.1.attn"]
    page.tab.click("#deeper")
    assert len(titles(page)) == len(CALLS)
    page.tab.click("#fold-all")
    assert titles(page) == [f"prog.py:{site}" for site in range(8)]
    page.press("a")
    assert "net.h.0.attn.qkv" in page.boxes()[0]


def test_one_module_opens_and_folds_while_the_others_stay(page):
    page.box("net.h.3 ").click()
    assert titles(page, ".up") == LAYERS[:3] and titles(page, ".down")[:-2] == LAYERS[4:]
    assert page.tab.locator("#details td > .link").all_inner_texts() == [
        *("net.h.3.attn", "net.h.3.mlp"),
        *("net.h.2", "net.h.4"),
    ]
    assert "upstream\n18 calls" in page.text("#details")
    page.press("o")
    page.box("net.h.3.attn ").locator(".opener").click()
    inner = ["attn.qkv", "attn · prog.py:1", "attn · prog.py:2", "attn.out", "mlp"]
    assert titles(page)[2:9] == ["net.h.2", *(f"net.h.3.{name}" for name in inner), "net.h.4"]
    page.box("net.h.3.attn.out").click()
    assert page.text("#details h2 span").startswith("Call 21 · 4 of 12")
    page.press("u", "u")
    assert titles(page)[:12] == LAYERS and titles(page, ".selected") == ["net.h.3"]
    page.tab.click("#details dd >> text=attn")
    assert titles(page, ".selected") == ["net.h.3.attn"]


def test_a_module_is_found_by_its_name_and_kept_in_the_address(page):
    page.tab.fill("#search", "h.1")
    assert titles(page, ".found") == ["net.h.1"]
    page.tab.click("#fold-all")
    page.find("net.h.10.mlp")
    assert titles(page, ".selected") == ["net.h.10.mlp"]
    page.tab.reload()
    page.tab.wait_for_selector(".selected")
    assert titles(page, ".selected") == ["net.h.10.mlp"]


def test_layers_stay_in_one_line_whatever_memory_they_share(viewer, show, tmp_path):
    edges = [(*ends, Input.A, Evidence.ADDRESS) for ends in ((0, 1), (0, 2), (1, 3), (2, 5))]
    show(bare_trace(tmp_path / "trace.h5", [0] * 6, edges, modules=LAYERS[:6]))
    places = [viewer.box(f"{layer} ").bounding_box() for layer in LAYERS[:6]]
    assert all(a["x"] == b["x"] and a["y"] < b["y"] for a, b in combinations(places, 2))


def test_a_residual_stream_s_arrows_are_drawn_for_the_selected_layer(viewer, show, tmp_path):
    edges = [(*ends, Input.A, Evidence.PROBED) for ends in combinations(range(12), 2)]
    show(bare_trace(tmp_path / "trace.h5", [0] * 12, edges, modules=LAYERS))
    assert viewer.count("#graph .arrow.implied:visible") == 10  # each skips one layer
    viewer.box("net.h.0 ").click()
    assert viewer.count("#graph .arrow.implied.near:visible") == 10


def test_a_module_s_calls_open_by_site_and_its_name_stays_text(viewer, show, tmp_path):
    name = MARKUP[:20]
    modules = [name, "?", name] * 2
    show(bare_trace(tmp_path / "trace.h5", [0, 0, 1] * 2, modules=modules))
    assert titles(viewer) == [f"{name} · prog.py:0", "unknown module", f"{name} · prog.py:1"]
    viewer.box("prog.py:1").dblclick()
    assert numbers(viewer.boxes(".call")) == {2, 5} and viewer.count("img") == 0


def test_another_operation_is_named_with_the_shapes_of_its_operands(viewer, show, tmp_path):
    columns = {"operation": [Operation.TRSM, Operation.GEMM], "side": [Side.RIGHT, Side.NONE]}
    columns |= {"a_fill": [Fill.LOWER, Fill.FULL], "m": 7, "n": 3, "k": 3}
    show(bare_trace(tmp_path / "trace.h5", [0, 1], **columns))
    assert ["trsm" in box for box in viewer.boxes()] == [True, False]
    assert not viewer.tab.is_visible("#by-module")
    viewer.find("trsm")
    assert "trsm · A on the right · lower triangle of A" in viewer.text("#details")
    shapes = viewer.tab.locator(".operands td:nth-child(2) > span").all_inner_texts()
    assert shapes == ["3×3", "7×3", "7×3"]
