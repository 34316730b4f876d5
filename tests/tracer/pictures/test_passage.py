"""The source that a page quotes: which lines, and only if they are what ran."""

import os
import runpy
import time
import traceback
from dataclasses import replace
from datetime import datetime

import pytest

from tracer.pictures.passage import between
from tracer.pictures.source import SourceLines
from tracer.trace.model import Command, Frame, Run, Site
from tracer.trace.signature import sign

PROGRAM = '''\
def inner(x):
    """Not quoted."""
    note(3)
    gemm(
        x,
    )
    note(7)

note(9)
gemm(0)
note(11)
inner(1)
note(13)
for k in range(2):
    note(15)
    for i in range(2):
        gemm(2)
        note(18)
        gemm(3)
    note(20)
note(21)
for k in range(2):
    note(23)
    inner(4)
note(25)
gemm(5)
note(27)
'''


def run_in(folder):
    """A run of ours that starts now."""
    command = Command(("prog",), str(folder))
    run = Run(command, sign(command), "meta", datetime.now().astimezone().isoformat(), 0, 0)
    time.sleep(0.02)  # a file's time advances by ticks
    return run


def site(*frames):
    return Site("0" * 12, frames)


def numbers(excerpts):
    return [number for excerpt in excerpts for number, _, _ in excerpt.lines]


def test_every_line_that_ran_between_two_calls_is_quoted_in_order(tmp_path):
    path, sites, notes = tmp_path / "prog.py", [], [[]]
    path.write_text(PROGRAM)
    source = SourceLines(run_in(tmp_path))

    def gemm(_):
        stack = [each for each in traceback.extract_stack() if each.filename == str(path)]
        sites.append(site(*(Frame(x.name, x.filename, x.lineno, own=True) for x in stack[::-1])))
        notes.append([])

    runpy.run_path(str(path), {"gemm": gemm, "note": lambda line: notes[-1].append(line)})
    assert len(sites) == 13
    for first, second, ran in zip(sites, sites[1:], notes[1:], strict=False):
        excerpts = between(source, first, second)
        quoted = iter(numbers(excerpts))
        assert all(line in quoted for line in ran), (ran, numbers(excerpts))
        assert not {1, 2, 9, 27} & set(numbers(excerpts))
        assert excerpts[0].lines[0][::2] == (first.frames[0].line, "from")
        marked = [number for number, _, role in excerpts[-1].lines if role == "to"]
        assert marked == [second.frames[0].line]
    assert numbers(between(source, *sites[:2])) == [10, 11, 12, 3, 4, 5, 6]
    assert numbers(between(source, *sites[3:5])) == [19, 20, 14, 15, 16, 17]


def test_calls_within_one_statement_quote_it_alone(tmp_path):
    (tmp_path / "prog.py").write_text("y = a @ b @ c\nfor x in xs:\n    f(x).backward()\n    g()\n")
    source = SourceLines(run_in(tmp_path))
    chained = site(Frame("<module>", "prog.py", 1, own=True))
    backward = site(Frame("backward/MmBackward0"), Frame("<module>", "prog.py", 3, own=True))
    assert numbers(between(source, chained, chained)) == [1]
    assert numbers(between(source, backward, backward)) == [3]


def test_compiled_code_is_quoted_unless_it_is_newer_than_its_build(tmp_path):
    (tmp_path / "prog.c").write_text("".join(f"\tstep({n});\n" for n in range(1, 201)))
    (tmp_path / "prog").touch()

    def quoted(*lines):
        ends = (site(Frame("main", "prog.c", line, "prog", own=True)) for line in lines)
        return between(SourceLines(run_in(tmp_path)), *ends)

    assert quoted(4, 6)[0].lines == [
        (4, "step(4);", "from"),
        (5, "step(5);", ""),
        (6, "step(6);", "to"),
    ]
    assert numbers(quoted(40, 20)) == [*range(40, 49), *range(12, 21)]
    assert (0, "… 140 lines", "") in quoted(1, 200)[0].lines
    os.utime(tmp_path / "prog", (0, 0))
    assert [(each.file, each.lines) for each in quoted(4, 6)] == [("prog.c", [])]


@pytest.mark.parametrize("change", ["edit", "link"])
def test_source_is_quoted_only_where_it_is_surely_what_ran(tmp_path, change):
    for name in ("prog.py", "notes.txt", "old.py"):
        (tmp_path / name).write_bytes(b"\xef\xbb\xbfa = 1\r\n    c = a  @ b\r\n")
    (tmp_path / "link.py").symlink_to("notes.txt")
    run = run_in(tmp_path)

    def line(run, file="prog.py", number=2):
        return SourceLines(run).at(Frame("f", file, number))

    assert (line(run, number=1), line(run)) == ("a = 1", "c = a @ b")
    assert line(replace(run, signature="0" * 64)) == ""
    assert not any(line(run, file) for file in ("notes.txt", "link.py", "gone.py", "\0.py"))
    assert line(run, number=3) == line(run, number=0) == ""
    if change == "edit":
        (tmp_path / "prog.py").write_text("a = 2\nc = b @ a\n")
        os.utime(tmp_path / "prog.py", (0, 0))
    else:
        (tmp_path / "prog.py").unlink()
        (tmp_path / "prog.py").symlink_to("old.py")
    assert line(run) == ""
