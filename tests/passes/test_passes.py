"""Passes, their recipes, and pipeline files as people save them."""

import codecs
from pathlib import Path

import pytest

from passes.pipeline import load_plan, stock_pipelines
from passes.plan import Plan, Rule
from passes.recipe import FLOOR, Accumulate, Format, Recipe, Scaling
from tests.support import ROOT
from tracer.errors import GemmtraceError
from tracer.selector import Selector, Source, Span, parse_selector
from tracer.support import yaml_text

REFINED = Recipe(Format.FP16, ((0, 0), (0, 1), (1, 0)), Scaling.ROWS, True, Accumulate.CHUNKED)
DEMOTED = Recipe(Format.FP16, ((0, 0),), Scaling.NONE, False, Accumulate.PLAIN)

TEXT = r"""# Café
passes:
  - refine: {p1: 1, p2: 1, p3: 0}  # every fp32 GEMM
  - demote: {format: fp16, where: {source: "mlp.py:42"}}
  - keep-native: {where: {downstream_of: {call: 7}, k: 4096..}}
observe: [out.npy, 'stdout:loss=(\S+)']
budget: 1e-5
"""
PLAN = Plan(
    (
        Rule(Selector(), REFINED),
        Rule(Selector(source=(Source("mlp.py", Span(42, 42)),)), DEMOTED),
        Rule(Selector(downstream_of=Selector(call=(Span(7, 7),)), k=(Span(4096, None),)), None),
    ),
    ("out.npy", r"stdout:loss=(\S+)"),
    0.00001,
)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(content):
    Path("p.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_plan("p.yaml")


def recipe_of(entry):
    (rule,) = load(f"passes:\n  - {entry}\n").rules
    return rule.recipe


def test_rules_know_their_origin():
    origins = [rule.origin for rule in load(TEXT).rules]
    assert origins == ["p.yaml:3 (refine)", "p.yaml:4 (demote)", "p.yaml:5 (keep-native)"]


SAVED = {
    "clean": TEXT,
    "bom": codecs.BOM_UTF8 + TEXT.encode(),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no final newline": TEXT.rstrip(),
    "document markers": f"---\n{TEXT}...\n",
    "tabs": TEXT.replace(": ", ":\t").replace("\n", "\t\n") + "\t# the end\n",
    "case": TEXT.replace("passes", "Passes").replace("refine", "REFINE").replace("fp16", "FP16"),
    "separators": TEXT.replace("keep-native", "keep_native").replace("m_of", "m-of"),
    "pasted comment": TEXT + "# \u201cquoted\u201d\xa0text\n",
} | {name: TEXT.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(form):
    assert load(SAVED[form]) == PLAN


@pytest.mark.parametrize("written", ["1e-5", "1E-05", "1.0e-5", "0.00001", "'1e-5'"])
def test_yaml_numbers(written):
    assert load(f"passes: [refine]\nbudget: {written}").budget == 0.00001


def test_scalars_stay_text():
    plan = load("passes: [refine: {where: {site: [123456e78901, 000123456789]}}]\nobserve: no")
    assert plan.rules[0].where.site == ("123456e78901", "000123456789")
    assert plan.observe == ("no",)
    assert load("passes: []\nobserve: 'a\tb\xa0c'").observe == ("a\tb\xa0c",)


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ("'a, b.py'", "a, b.py"),
        ("my own\n        a.py", "my own a.py"),
    ],
)
def test_a_source_with_commas_or_line_breaks(written, path):
    (rule,) = load(f"passes:\n- refine:\n    where:\n      source: {written}").rules
    assert rule.where.source == (Source(path),)


def test_aliases():
    plan = load("passes:\n- refine: {where: &big {k: 9..}}\n- demote: {where: *big}")
    assert [rule.where for rule in plan.rules] == [Selector(k=(Span(9, None),))] * 2


@pytest.mark.parametrize("entry", ["refine", "refine:", "refine: {}", "refine: null"])
def test_a_pass_with_no_options(entry):
    assert recipe_of(entry) == REFINED


def test_refine_multiplies_the_stated_pairs():
    recipe = recipe_of("refine: {p1: 3, p2: 1, p3: 2}")
    assert recipe.pairs == ((0, 0), (0, 1), (0, 2), (0, 3), (1, 0), (1, 1), (2, 2))
    assert (recipe.slices_a, recipe.slices_b) == (3, 4)


@pytest.mark.parametrize(
    ("entry", "name", "guard"),
    [
        ("refine", "refine(1,1,0)", True),
        ("refine: {p1: 0, p2: 8, p3: 2}", "refine(0,8,2)", True),
        ("refine: {scaling: none}", "refine(1,1,0, scaling=none)", False),
        ("refine: {guard: no}", "refine(1,1,0, guard=false)", False),
        ("refine: {accumulate: plain, guard: True}", "refine(1,1,0, accumulate=plain)", True),
        ("refine: {p1: 0, p2: 0, scaling: none, accumulate: plain}", "demote(fp16)", False),
        ("demote", "demote(fp16)", False),
    ],
)
def test_recipe_names(entry, name, guard):
    recipe = recipe_of(entry)
    assert (recipe.name, recipe.guard) == (name, guard)


def test_the_floor_has_a_name_and_no_pass():
    assert FLOOR.name == "fp64-accumulate"
    with pytest.raises(ValueError, match="no pass gives"):
        FLOOR.as_pass()


BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(30))


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        (
            "passes:\n- refin",
            2,
            "Did you mean 'refine'. Valid: refine, demote, quantize, residues",
        ),
        ("passes:\n- refine:\n    p4: 1", 3, "unknown option 'p4'.*Valid: p1, p2, p3, format"),
        ("passes:\n- refine:\n  p1: 2", 3, "'p1' is in the same entry as 'refine': indent"),
        ("passes:\n- refine: {p1: 9}", 2, "p1 must be a whole number from 0 to 8, not '9'"),
        ("passes:\n- refine: {p1: true}", 2, "from 0 to 8"),
        ("passes: [refine]\nbudget:1e-5\n", 2, "a colon and then a space"),
        ("passes:\n- refine:\n    where:\n      k: >=16", 4, "a range such as 16"),
        ("passes:\n- refine: {where: {k: >=16}}", 2, "a range such as 16"),
        ("passes:\n- refine: {p1:2}", 2, "a colon and a space"),
        ("passes:\n- refine: [1, 1, 0]", 2, "not a list. Valid: p1"),
        ("passes:\n- refine: {format: fp32}", 2, "unknown format 'fp32'.*Valid: fp16, bf16, tf32$"),
        ("passes:\n- refine: {accumulate: fp64}", 2, "Valid: chunked, plain$"),
        ("passes:\n- refine: {guard: maybe}", 2, "Valid: true, false"),
        ("passes:\n- refine: {guard: true, scaling: none}", 2, "needs `scaling: rows`"),
        ("passes:\n- demote: {where: {dtype: fp16}}", 2, "only fp32, complex64, fp64"),
        ("passes:\n- demote:\n    where:", 3, "not nothing"),
        ("passes:\n- demote:\n    where:\n      k:\n      - 1\n      - x", 6, "k: 'x' is not"),
        ("passes:\n- demote:\n    where:\n      source: a.py, b.py", 4, "several in brackets"),
        ("passes:\n- demote:\n    where:\n      label:\n        -a\n        -b", 5, "in brackets"),
        ("passes:\n- demote: {where: {label: *mlp}}", 2, r"starts with \* in quotes"),
        ("passes:\n-\n", 2, "pass needs a value"),
        ("passes:", 1, "no passes"),
        ("budget: 1", 1, "no passes"),
        ("- refine", 1, "not a list. Valid: passes, observe, budget"),
        ("passes: []\nbudgte: 1", 2, "Did you mean 'budget'"),
        ("passes: []\n\nPasses: []", 3, "duplicate key 'passes', first given on line 1"),
        *(
            (f"passes: []\nbudget: {value}", 2, "budget must be a positive number")
            for value in ("0", "-1", "nan", "inf", "1e999", "0,001", "1%")
        ),
        ("passes: []\nobserve:\n- stdout: x", 3, "single value, not a mapping"),
        ('passes: []\nobserve: "(\\S+)"', 2, "single quotes"),
        ('passes: []\nobserve: "\\ud800"', 2, "no character"),
        ('passes: []\nobserve: "\\UFFFFFFFF"', 2, "invalid YAML"),
        ("passes: [refine\nbudget: 1", 2, "invalid YAML.*from line 1"),
        ("```yaml\npasses: []\n```", 1, "copied from Markdown"),
        ("passes: []\n---\npasses: []", 2, "single document"),
        ("passes:\r\n\t- refine", 2, "a tab in the indentation"),
        ("passes:\n\xa0\xa0- refine", 2, r"no-break space \(U\+00A0\)"),
        ("passes: []\nobserve: \u2018a\u2019", 2, "left single quotation mark"),
        ("passes: []\n\x1a", 2, "control character U.001A"),
        ("passes: []\n# Café".encode("cp1252"), 2, "not UTF-8"),
        (codecs.BOM_UTF8 + b"passes: []\n\xe9", 2, "not UTF-8 text"),
        ("passes: !!python/name:os.getcwd []", 1, "tags"),
        ("passes: " + "[" * 5000, 1, "nested more than 20"),
        ("passes: &a [*a]", 1, "inside itself"),
        (BOMB, 6, "aliases stand for more than 20000"),
        (TOWER, 20, "nested more than 20"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_errors_name_the_line_and_the_cause(content, line, message):
    with pytest.raises(GemmtraceError, match=f"^p.yaml:{line}: .*{message}"):
        load(content)


@pytest.mark.parametrize("content", ["", "\n# nothing\n", "---\n", codecs.BOM_UTF16])
def test_an_empty_file(content):
    with pytest.raises(GemmtraceError, match=r"p\.yaml is empty"):
        load(content)


def test_a_file_past_the_size_limit():
    with pytest.raises(GemmtraceError, match="larger than 4 MiB"):
        load("#" * (yaml_text.MAX_BYTES + 1))


def test_stock_pipelines():
    assert load_plan("tf32").rules[0].recipe.name == "demote(tf32)"
    assert load_plan("bf16x3").rules[0].recipe.name == "refine(1,1,0, format=bf16)"
    assert all(load_plan(name).rules for name in stock_pipelines())
    assert load_plan("refine.yaml") == load_plan("refine") == Plan((Rule(Selector(), REFINED),))
    assert load_plan("fp16") == Plan((Rule(Selector(), DEMOTED),))


def test_a_file_comes_before_a_stock_pipeline_and_a_folder_does_not():
    Path("refine.yaml").write_text("passes: []")
    Path("fp16").mkdir()
    assert load_plan("refine.yaml") == Plan()
    assert load_plan("fp16").rules


@pytest.mark.parametrize("name", ["refin.yaml", "plans/refine.yaml", ".", ""])
def test_a_missing_pipeline_lists_the_stock_ones(name):
    with pytest.raises(GemmtraceError, match=r"Valid: .*fp16\.yaml, .*refine\.yaml"):
        load_plan(name)


def test_the_manuals_examples_load():
    page = (ROOT / "docs/reference/pipelines.md").read_text(encoding="utf-8")
    examples = page.split("```yaml\n")[1:]
    assert examples
    for example in examples:
        assert load(example.split("```")[0]).rules


def test_a_label_may_hold_a_comma(tmp_path):
    (path := tmp_path / "p.yaml").write_text("passes:\n- demote:\n    where:\n      label: a, b")
    (rule,) = load_plan(str(path)).rules
    assert rule.where == parse_selector("label: 'a, b'")
