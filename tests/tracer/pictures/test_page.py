"""The interactive page, in a browser."""

import re
from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from replay.report.page import error_page
from tests.replay.report.test_error_page import chain, report_of
from tests.support.synthetic import Recording
from tests.tracer.graph.test_edges import Program, blocked_lu
from tests.tracer.pictures.test_passage import run_in
from tracer.trace import schema
from tracer.trace.model import Command, Frame, Run, Site
from tracer.trace.privacy import Anonymiser
from tracer.trace.reader import Trace
from tracer.trace.schema import Evidence, Input
from tracer.trace.writer import write_edges, write_trace

MARKUP = '</script><img src=x onerror="document.title=1"><!--$title&amp;'


def bare_trace(
    path,
    site,
    edges=(),
    files=None,
    argv=("prog",),
    labels=("",),
    stacks=None,
    run=None,
    modules=(),
    **columns,
):
    """A trace with no values or times, whose calls come from the sites in the array `site`."""
    calls = np.zeros(len(site), schema.CALL)
    calls["id"], calls["site"], calls["duration_ns"] = np.arange(len(site)), site, -1
    for name in ("m", "n", "k", "batch", "a_used", "b_used", "d_used"):
        calls[name] = 1
    for name in ("a", "b", "c", "d", "bias"):
        calls[f"{name}_value"] = -1
    names, calls["module"] = np.unique([*modules] or [""] * len(site), return_inverse=True)
    for name, column in columns.items():
        calls[name] = column
    files = files or ["prog.py"] * (max(site, default=-1) + 1)
    stacks = stacks or [(Frame("f", file, line, own=True),) for line, file in enumerate(files)]
    write_trace(
        path,
        run=run or Run(Command(argv, "/"), "", "meta", "2026-01-01T00:00:00", 10**9, 0),
        symbols=["sgemm"],
        labels=list(labels),
        modules=names.tolist() or [""],
        sites=[Site(f"{i:012x}", stack) for i, stack in enumerate(stacks)],
        calls=calls,
        values=np.array([], schema.VALUE),
        heap=[],
    )
    write_edges(path, np.array([(*edge, 0, np.nan) for edge in edges], schema.EDGE))
    return Trace(path)


def numbers(boxes):
    return {int(re.match(r"#(\d+)", box)[1]) for box in boxes}


def test_a_loop_is_one_box_that_opens_and_lights_its_true_dataflow(viewer, show, tmp_path):
    program = Program(tmp_path)
    truth = blocked_lu(program, 4)
    show(program.trace())
    (box,) = viewer.boxes()
    assert "lu.c:31" in box and "14 calls" in box
    assert "exact" in viewer.text("#legend") and "a hint" in viewer.text("#legend")

    viewer.tab.click(".opener")
    assert numbers(viewer.boxes()) == set(range(14))
    places = viewer.tab.eval_on_selector_all(
        "#graph .face", "all => all.map(face => face.getBoundingClientRect().toJSON())"
    )
    assert not any(
        a["left"] < b["right"] and b["left"] < a["right"]
        and a["top"] < b["bottom"] and b["top"] < a["bottom"]
        for a, b in combinations(places, 2)
    )  # fmt: skip

    viewer.press("f")
    viewer.box("#10 ").click()
    every = nx.DiGraph([edge[:2] for edge in truth])
    exact = nx.DiGraph([edge[:2] for edge in truth if edge[3] == "exact"])
    assert numbers(viewer.boxes(".up")) == nx.ancestors(exact, 10)
    assert numbers(viewer.boxes(".down")) == nx.descendants(exact, 10)
    hinted = nx.ancestors(every, 10) - nx.ancestors(exact, 10)
    assert hinted and numbers(box for box in viewer.boxes() if "↑?" in box) == hinted
    lit = {10} | nx.ancestors(every, 10) | nx.descendants(every, 10)
    assert numbers(viewer.boxes(".dim")) == set(range(14)) - lit

    viewer.box("#3 ").dblclick()
    assert len(viewer.boxes()) == 1


def test_a_selection_shows_its_operands_and_the_view_moves(viewer, show, tmp_path):
    recording = Recording()
    a = np.array([[-3, 0, 2e-9], [np.nan, 7.5, 1]], np.float32)
    recording.gemm(a, np.ones((3, 5), np.float32), source="src/solve.py:12", duration_ns=2500)
    recording.gemm(a, a.T, source="other.py:3", duration_ns=-1)
    show(recording.save(tmp_path / "trace.h5"))
    viewer.box("solve.py:12").click()
    details = viewer.text("#details")
    for part in ("2×5×3", hex(a.ctypes.data), "-3 to 7.5", "2.0e-09", "1 NaN or Inf", "2.5 µs"):
        assert part in details
    assert "solve.py:12 main" in viewer.text(".stack")
    viewer.press("j")
    assert re.search(r"time\s+unknown", viewer.text("#details"))

    face = viewer.box("other.py:3").locator(".face")
    before = face.bounding_box()
    mouse = viewer.tab.mouse
    mouse.move(100, 150)
    mouse.down()
    mouse.move(140, 180)
    mouse.up()
    moved = face.bounding_box()
    assert (moved["x"] - before["x"], moved["y"] - before["y"]) == pytest.approx((40, 30), abs=0.1)
    assert viewer.count(".selected") == 1
    viewer.press("-")
    assert face.bounding_box()["width"] == pytest.approx(before["width"] / 1.3, rel=0.01)
    viewer.press("Escape")
    assert viewer.count(".selected") == 0


def test_lighting_follows_calls_and_not_folded_sites(viewer, show, tmp_path):
    # Site 1 is fed by site 0 and feeds site 2, but not in the same call.
    edges = [(0, 1, Input.A, Evidence.EXACT), (2, 3, Input.A, Evidence.EXACT)]
    show(bare_trace(tmp_path / "trace.h5", [0, 1, 1, 2], edges))
    viewer.box("prog.py:0").click()
    (lit,) = viewer.boxes(".down")
    assert "prog.py:1" in lit and "↓ 1 of 2" in lit
    assert "prog.py:2" in viewer.boxes(".dim")[0]
    assert "not captured" in viewer.text(".operands")


def test_boxes_that_shortening_makes_alike_show_their_sites(viewer, show, tmp_path):
    recording, x = Recording(), np.ones((2, 2), np.float32)
    for middle in "ab":
        recording.gemm(x, x, source=f"{'x' * 20}{middle}{'x' * 20}.c:8")
    trace = recording.save(tmp_path / "trace.h5")
    show(trace)
    assert [re.search(r"site (\w+)", box)[1] for box in viewer.boxes()] == [
        site.id for site in trace.sites
    ]


def test_markup_stays_text_and_the_policy_stops_other_scripts(viewer, show, tmp_path):
    file = MARKUP.replace("/", "") + ".py"
    options = {"files": [f"{MARKUP}/{file}"], "argv": ("prog", MARKUP), "labels": [MARKUP]}
    show(bare_trace(tmp_path / "trace.h5", [0, 0], **options))
    viewer.press("a", "j")
    assert MARKUP in viewer.text("h1") and MARKUP in viewer.tab.title()
    assert f"{file}:0" in viewer.text(".stack") and MARKUP in viewer.text("#details")
    assert viewer.tab.get_attribute(".frame", "title") == f"{MARKUP}/{file}"
    assert viewer.count("img") == 0 and viewer.complaints == []

    policy = viewer.tab.get_attribute("meta[http-equiv=Content-Security-Policy]", "content")
    assert policy.startswith("default-src 'none';") and "unsafe" not in policy
    edited = tmp_path / "edited.html"
    text = (tmp_path / "graph.html").read_text()
    edited.write_text(text.replace("<main>", "<script>document.title = 1</script><main>", 1))
    viewer.open(edited)
    assert MARKUP in viewer.tab.title() and "Content Security Policy" in viewer.complaints.pop()


def test_a_huge_site_opens_by_pages_and_any_of_many_sites_is_found(viewer, show, tmp_path):
    site = np.concatenate([np.zeros(50_000, int), np.arange(1, 2000)])
    edges = [(call, call + 1, Input.A, Evidence.ADDRESS) for call in range(len(site) - 1)]
    show(bare_trace(tmp_path / "trace.h5", site, edges))
    assert len(viewer.boxes()) == 120 and "of 2,000" in viewer.text("#legend")
    viewer.find("prog.py:1777")
    assert "prog.py:1777" in viewer.boxes(".selected")[0]
    assert viewer.box("prog.py:1776 ").count() == 1

    viewer.find("#31,234")
    viewer.press("o")
    assert numbers(viewer.boxes(".call")) == set(range(31204, 31264))
    assert viewer.boxes(".earlier")[0].startswith("31,204 earlier calls")
    viewer.press("]")
    assert min(numbers(viewer.boxes(".call"))) == 31264


def test_a_residual_stream_is_drawn_as_a_chain(viewer, show, tmp_path):
    recording, x = Recording(), np.ones((2, 2), np.float32)
    for layer in range(6):
        recording.gemm(x, x, source=f"net.py:{layer}")
    gains = {(i, j): 250 if (i, j) == (3, 4) else 0.5 for i, j in combinations(range(6), 2)}
    edges = [(*ends, Input.A, Evidence.PROBED, 0, gain) for ends, gain in gains.items()]
    show(recording.save(tmp_path / "trace.h5", edges, np.arange(6) < 5))
    assert viewer.count("#graph .arrow") == 15 and viewer.count("#graph .arrow:not(.implied)") == 5
    assert viewer.tab.text_content("#graph .arrow.high text") == "A gain 250"
    assert "net.py:5" in viewer.boxes(".unprobed")[0]
    assert "implied" in viewer.text("#legend") and "not probed" in viewer.text("#legend")


def test_an_empty_trace_says_so(viewer, show, tmp_path):
    show(bare_trace(tmp_path / "trace.h5", []))
    viewer.press("j", "a", "f", "]")
    assert viewer.text("#status") == "No GEMM was recorded."


def test_the_error_view_points_at_the_amplifier(viewer, tmp_path):
    with chain(tmp_path, 5) as trace:
        report = report_of(trace, [1e-7, 3e-4, 1e-7, 1e-7, None], [1e-7, 3e-4, 3e-4, 0.15, None])
        (tmp_path / "errors.html").write_text(error_page(report, trace, "<b>.yaml"))
    viewer.open(tmp_path / "errors.html")
    boxes = viewer.boxes()
    assert "enters" in boxes[1] and "amplified ×500" in boxes[3] and "total unknown" in boxes[4]
    assert "not the program's result" in viewer.text(".verdict")
    assert "replay of <b>.yaml" in viewer.text(".notes")

    def lightness():
        fills = viewer.tab.eval_on_selector_all("#graph .face", "a => a.map(x => x.style.fill)")
        return [np.dot([*map(int, re.findall(r"\d+", x))], [0.21, 0.72, 0.07]) for x in fills]

    total = lightness()
    assert total[0] > total[1] == total[2] > total[3]
    viewer.tab.click("[data-paint=local]")
    assert np.argmin(lightness()) == 1

    viewer.tab.click(".card.amplified .link")
    assert "prog.py:3" in viewer.boxes(".selected")[0]
    viewer.tab.click("#plot", position={"x": 60, "y": 100})
    assert "prog.py:0" in viewer.boxes(".selected")[0]


def test_the_lines_that_amplify_are_quoted_as_text_while_they_are_ours_and_unchanged(
    viewer, tmp_path
):
    lines = ["x = a @ b", f"y = inv(x)  # {MARKUP}", "z = y @ c", "print(z)"]
    (tmp_path / "prog.py").write_text("\n".join(lines))
    stacks = [(Frame("<module>", "prog.py", line, own=True),) for line in (1, 3)]

    def open_errors(run):
        with bare_trace(tmp_path / "trace.h5", [0, 1], stacks=stacks, run=run) as trace:
            report = report_of(trace, [1e-4, 1e-4], [1e-4, 3e-2])
            (tmp_path / "errors.html").write_text(error_page(report, trace, "plan.yaml"))
            anonymous = Anonymiser(trace).run(run)
        viewer.open(tmp_path / "errors.html")
        return anonymous

    anonymous = open_errors(run := run_in(tmp_path))
    assert viewer.text("#jump h2") == "Error grows ×300 or more between call 0 and call 1"
    assert viewer.tab.locator("#jump code").all_inner_texts() == lines[:3]
    viewer.tab.click("#jump >> text=call 1")
    assert lines[1] in viewer.text("#details") and viewer.count("img") == 0

    open_errors(anonymous)
    assert "inv(x)" not in (tmp_path / "errors.html").read_text()
    assert not viewer.tab.is_visible("#jump")
    (tmp_path / "prog.py").write_text("\n".join(["# one more line", *lines]))
    open_errors(run)
    assert "prog.py may have changed" in viewer.text("#jump") and viewer.count("#jump code") == 0
