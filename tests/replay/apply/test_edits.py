"""A saved plan after its Python program is edited."""

import copy
import json
import random
import re
import sys
from dataclasses import dataclass, field
from itertools import count

import pytest

from passes.lower import lower
from passes.pipeline import InlinePipeline, load_plan
from tests.support import system_blas
from tracer.errors import GemmtraceError

PYTHON = (sys.executable, "-S", "-B", "prog.py")
# An installed package. `gemm` prints which recipe it got, and the lines that led there.
LIBRARY = """
import sys
from ctypes import CDLL, RTLD_GLOBAL, byref, c_float, c_int
CDLL({blas!r}, RTLD_GLOBAL)
process = CDLL(None)
def gemm(*_):
    n, one, x, y = byref(c_int(1)), byref(c_float(1)), byref(c_float(1.003)), c_float()
    process.sgemm_(b"N", b"N", n, n, n, one, x, n, one, n, byref(c_float()), byref(y), n)
    frame, lines = sys._getframe(), []
    while frame := frame.f_back:
        lines.append(frame.f_lineno)
    print({{10030: "native", 10029: "fp16", 10000: "bf16"}}[round(y.value * 1e4)], *lines)
"""
FILLERS = (
    "x = {n}",
    "y = [\n{n},  # (\n]",
    "'''A string {n} with\ngemm(1)\n  def f0(): # and more\n'''",
    "z = 'it\\'s (' + \"#\" \\\n + f'{{x!r}} {n}'",
    "if x:\n{indent}    x = {n}",
)


@pytest.fixture
def work(work):
    write_library(work)
    work.variables["PYTHONPATH"] = work.path / "site-packages"
    return work


def write_library(work, edit=str):
    source = LIBRARY.format(blas=str(system_blas("libblas.so.3")))
    work.write("site-packages/lib.py", edit(source))


def saved(work, trace, *passes):
    """As `replay -o` writes it."""
    plan = lower(load_plan(InlinePipeline(f"passes: [{', '.join(passes)}]"), trace), trace)
    return str(work.write("plan.yaml", plan.to_yaml(trace)))


def recipes(work, plan="plan.yaml"):
    lines = work.under(load_plan(str(work.path / plan)), *PYTHON).splitlines()
    return [line.split()[0] for line in lines]


@dataclass
class Statement:
    text: str
    calls: bool = True
    identity: int = field(default_factory=count().__next__)
    """Survives a move, but not a change or a copy."""
    before: str = ""
    after: str = ""


class Program:
    """Functions, each of which may call the earlier ones. The last is the top level."""

    def __init__(self, rng, with_copies):
        self.rng, self.bodies = rng, {}
        for name in ("f0", "f1", "f2", ""):
            callees = ["gemm"] * 2 + list(self.bodies)
            texts = [f"r = {rng.choice(callees)}({i})" for i in range(3)]
            texts += [rng.choice(texts)] * with_copies
            body = [*map(Statement, texts), self.filler(), self.filler()]
            self.bodies[name] = rng.sample(body, len(body))
        self.order = ["f0", "f1", "f2"]

    def filler(self):
        text = self.rng.choice(FILLERS).replace("{n}", str(self.rng.randrange(1000)))
        return Statement(text, calls=False)

    def write(self, work):
        """Returns the statement at each line."""
        text, at = "from lib import gemm\nx = 0\n", {}
        for name in (*self.order, ""):
            indent = "    " if name else ""
            text += f"def {name}(_, x=0):\n" if name else ""
            for each in self.bodies[name]:
                text += each.before
                at[text.count("\n") + 1] = each
                text += indent + each.text.format(indent=indent) + each.after + "\n"
        newline = self.rng.choice(["\n", "\n", "\r\n"])
        (work.path / "prog.py").write_text(text, newline=newline)
        return at

    def run(self, work, plan):
        """Each call's recipe, by the statements on its stack."""
        at = self.write(work)
        rows = map(str.split, work.under(plan, *PYTHON).splitlines())
        return {tuple(at[int(x)].identity for x in lines): recipe for recipe, *lines in rows}

    def edit_layout(self):
        statement = self.rng.choice(self.rng.choice([*self.bodies.values()]))
        statement.before += self.rng.choice(["\n", "# it's a (comment\n", "  \t\n", "#def f1():\n"])
        statement.after = self.rng.choice(["", "  ", '  # """'])
        self.rng.shuffle(self.order)

    def edit_elsewhere(self):
        """Adds, removes, changes or moves a statement that makes no call."""
        body = self.rng.choice([*self.bodies.values()])
        new = [self.filler()]
        if (others := [x for x in body if not x.calls]) and self.rng.random() < 0.7:
            body.remove(old := self.rng.choice(others))
            new = self.rng.choice([[], new, [old]])
        place = self.rng.randint(0, len(body))
        body[place:place] = new

    def edit_call(self, kind):
        """Returns the statements that have gained or lost a copy."""
        body = self.rng.choice([*self.bodies.values()])
        places = [i for i, x in enumerate(body) if x.calls]
        i = self.rng.choice(places)
        copies = {x.identity for x in body if x.text == body[i].text}
        if kind == "swap":  # two equal lines would leave the file as it is
            j = self.rng.choice([j for j in places if body[j].text != body[i].text])
            body[i], body[j] = body[j], body[i]
        elif kind == "duplicate":
            body.insert(self.rng.randint(0, len(body)), Statement(body[i].text))
        elif kind == "rename":
            body[i] = Statement(body[i].text.replace("r =", "s ="))
        else:
            del body[i]
        return set() if kind == "swap" else copies


@pytest.mark.parametrize("copies", ["none", "with one recipe", "with several recipes"])
def test_random_edits_keep_the_plan_and_give_no_call_the_recipe_of_another(work, copies):
    rng = random.Random(copies)
    original = Program(rng, copies != "none")
    at = original.write(work)
    trace = work.trace(*PYTHON, capture="meta")
    wanted, by_text, calls = {}, {}, {"fp16": [], "native": [], "bf16": []}
    for call in trace:
        frames = [x for x in call.site.frames if x.own]
        recipe = rng.choice([*calls])
        if copies == "with one recipe":
            recipe = by_text.setdefault(tuple(at[x.line].text for x in frames), recipe)
        wanted[tuple(at[x.line].identity for x in frames)] = recipe
        calls[recipe].append(call.id)
    plan = load_plan(
        saved(
            work,
            trace,
            "demote: {format: bf16}",
            f"demote: {{where: {{call: {calls['fp16']}}}}}",
            f"keep-native: {{where: {{call: {calls['native']}}}}}",
        )
    )
    assert original.run(work, plan) == wanted

    for kind in ["layout", "elsewhere", "swap", "duplicate", "rename", "delete"] * 5:
        program = copy.deepcopy(original)
        program.rng, disturbed = rng, set()
        for _ in range(rng.randint(1, 5)):
            program.edit_layout()
            if kind != "layout":
                program.edit_elsewhere()
        if kind not in ("layout", "elsewhere"):
            disturbed = program.edit_call(kind)
        # Copies with several recipes are told apart only while their function stays as it is.
        may_lose_more = copies == "with several recipes" and kind != "layout"
        for path, recipe in program.run(work, plan).items():
            own = wanted.get(path, "native") if disturbed.isdisjoint(path) else "native"
            assert recipe in ({own, "native"} if may_lose_more else {own}), kind


MOSTLY_ONE_LINE = """
    from lib import gemm
    for i in range(9):
        hidden = gemm(1)
    out = gemm(2)
"""


def test_a_changed_statement_runs_natively_and_is_named_with_its_share(work):
    work.write("prog.py", MOSTLY_ONE_LINE)
    trace = work.trace(*PYTHON, capture="meta")
    times = trace.calls["duration_ns"]
    share = times[:9].sum() / times.sum()
    work.run("replay", "--pass", "fp16", "--quick", "-o", "plan.yaml")

    work.write("prog.py", f"    # A comment.{MOSTLY_ONE_LINE}    print('done')\n")
    said = work.apply("plan.yaml", "--strict", *PYTHON).stderr
    assert said == "gemmtrace: 10 of 10 GEMM calls rewritten.\n"
    report = work.replay("plan.yaml", "--quick", "--strict", "--", *PYTHON)
    assert {call["recipe"] for call in report["calls"]} == {"demote(fp16)"}

    work.write("prog.py", MOSTLY_ONE_LINE.replace("hidden", "secret"))  # no column moves
    work.write("job.sh", work.run("replay", "apply", "--pass", "plan.yaml", "--print-env").stdout)
    texts = [
        work.apply("plan.yaml", "--strict", *PYTHON, status=1).stderr,
        work.replay("plan.yaml", "--quick", "--strict", status=1)["text"],
        work.run("sh", "-c", f". ./job.sh; {' '.join(PYTHON)}").stderr,
    ]
    for text in texts:
        assert "1 of 10 " in text
        assert "prog.py:3" in text
        printed = float(text.partition("which took ")[2].partition("% of the recorded GEMM")[0])
        assert printed == pytest.approx(100 * share, abs=0.6)
    # A new trace of the edited program, offline.
    work.trace(*PYTHON)
    report = work.replay("plan.yaml", "--offline", "--quick")
    assert [call["recipe"] for call in report["calls"]] == ["native"] * 9 + ["demote(fp16)"]
    assert "prog.py:3" in report["text"]


IN_BLOCKS = """
    import contextlib
    x, applied = np.ones((8, 8), np.float32), contextlib.nullcontext()
    if sys.argv[1:]:
        import gemmtrace
        applied = gemmtrace.applied(sys.argv[1], arithmetic="hopper", strict=True)
    for _ in range(2):
        try:
            with applied:
                hidden = x @ x
                out = hidden @ x
        except Exception as error:
            print(error)
"""


def test_each_block_of_applied_keeps_one_line_and_names_the_other(work):
    program = work.script(IN_BLOCKS)
    saved(work, work.trace(*program, capture="meta"), "demote")
    work.script("    # A comment." + IN_BLOCKS.replace("out =", "result ="))
    done = work.run(*program, "plan.yaml")
    assert done.stderr.count("1 of 2 GEMM calls rewritten") == 2
    lost = r"does not fit this block: .* 1 site, .*% of the recorded GEMM time: prog.py:13"
    assert len(re.findall(lost, done.stdout)) == 2


def test_the_pytest_plugin_names_the_changed_line(work, gemms):
    work.write("prog.py", MOSTLY_ONE_LINE)
    plan = saved(work, work.trace(*PYTHON, capture="meta"), "demote")
    work.write("prog.py", "    # A comment." + MOSTLY_ONE_LINE.replace("hidden", "secret"))
    command = ["env", "-C", work.path, "PYTHONPATH=site-packages", *PYTHON]
    lost = r"1 site, which took .*% of the recorded GEMM time: prog.py:3"
    with pytest.raises(pytest.fail.Exception, match=lost):
        gemms.assert_result_within_budget(command, plan, check="true", strict=True)
    with pytest.warns(UserWarning, match=lost):
        gemms.assert_calls_within_budget(work.trace(*PYTHON).path, plan, 1e-2)


def test_a_patched_library_and_a_function_moved_to_another_file(work):
    helper = (
        "from lib import gemm\nclass A:\n  def f(self): gemm()\nclass B:\n  def f(self): gemm()\n"
    )
    main = "for each in (A, B):\n    each().f()\n"
    work.write("prog.py", helper + main)
    saved(work, work.trace(*PYTHON, capture="meta"), "demote", "keep-native: {where: {call: 0}}")
    write_library(
        work, lambda text: "VERSION = 2\n" + text.replace("def gemm(*_):", "def gemm():\n    pass")
    )
    work.write("helper.py", helper)
    work.write("prog.py", "from helper import A, B\n" + main.replace("A, B", "B, A"))
    assert recipes(work) == ["fp16", "native"]
    write_library(work, lambda text: text.replace('b"N", b"N"', 'b"T", b"N"'))
    assert recipes(work) == ["native", "native"]


def test_a_renamed_label_or_file_does_not_leave_its_calls_to_a_cheaper_rule(work):
    source = """
        from lib import gemm, process
        from first import embed
        for name in (b"attention", b"mlp"):
            process.gemmtrace_push(name)
            gemm()
            process.gemmtrace_pop()
        embed()
    """
    embed = "from lib import gemm\ndef embed():\n    gemm()\n"
    work.write("prog.py", source), work.write("first.py", embed), work.write("second.py", embed)
    protected = ("label: attention", "within: first.py")
    passes = (f"keep-native: {{where: {{{each}}}}}" for each in protected)
    saved(work, work.trace(*PYTHON, capture="meta"), "demote", *passes)
    assert "Warning" not in work.apply("plan.yaml", "--strict", *PYTHON).stderr
    work.write("prog.py", source.replace("attention", "mixer").replace("first", "second"))
    assert recipes(work) == ["native", "fp16", "native"]


def test_a_file_that_is_edited_while_the_program_runs_is_not_believed(work):
    source = """
        import os, time
        from lib import gemm
        if os.path.exists("next.py"): time.sleep(0.05), os.rename("next.py", "prog.py")
        gemm(1)
        gemm(2)
    """
    work.write("prog.py", source)
    saved(work, work.trace(*PYTHON, capture="meta"), "demote", "keep-native: {where: {call: 0}}")
    work.write("next.py", source.replace("(1)", "(3)").replace("(2)", "(1)").replace("(3)", "(2)"))
    assert recipes(work) == ["native", "fp16"]
    assert recipes(work) == ["fp16", "native"]


def test_a_formatter_may_change_a_strings_quotes_but_not_what_it_says(work):
    work.write("prog.py", "from lib import gemm\ngemm('ij,jk','''k''')\ngemm('a','b')\n")
    saved(work, work.trace(*PYTHON, capture="meta"), "demote")
    work.write("prog.py", 'from lib import gemm\ngemm("ij,jk", """k""")\ngemm("a\',\'b")\n')
    assert recipes(work) == ["fp16", "native"]


def test_copies_follow_a_plan_that_is_edited_by_hand(work):
    work.write("prog.py", "from lib import gemm\ngemm()\nx = 1\ngemm()\n")
    trace = work.trace(*PYTHON, capture="meta")
    text = (work.path / saved(work, trace, "demote")).read_text()
    work.write("one.yaml", text.replace(f"          - '{trace.sites[0].id}'", "#"))
    assert recipes(work, "one.yaml") == ["native", "fp16"]
    work.write("prog.py", "from lib import gemm\nx = 1\ngemm()\ngemm()\n")
    assert (recipes(work), recipes(work, "one.yaml")) == (["fp16"] * 2, ["native"] * 2)
    assert load_plan(InlinePipeline(text)).to_yaml(trace) == text


SITE = {"id": "0" * 12, "fingerprint": "-".join(["a" * 12] * 3), "share": 1, "source": "a.py:1"}


@pytest.mark.parametrize(
    ("sites", "message"),
    [
        ([SITE, SITE], "listed twice"),
        ([{"id": "0" * 12}], "has no fingerprint"),
        ([SITE | {"fingerprint": "abc"}], "fingerprint is malformed"),
        ([SITE | {"share": "most"}], "share is malformed"),
        (["0123456789ab"], "Valid: id, fingerprint"),
    ],
)
def test_damaged_sites_are_refused(sites, message):
    with pytest.raises(GemmtraceError, match=f"pipeline.*2.*{message}"):
        load_plan(InlinePipeline(f"passes: [refine]\nsites: {json.dumps(sites)}"))
