"""Imports and calls go one way: among packages, among their folders, and among the C files."""

import ast
import re
from graphlib import CycleError, TopologicalSorter

import pytest

from tests.support import ROOT

LAYERS = ["tracer", "passes", "replay", "gemmtrace", "tests", "benchmarks"]
BY_NAME = ("import_module", "__import__")
IMPURE = {"ctypes", "cuda", "hip", "multiprocessing", "subprocess", "tracer.record.launch"}
# Lowest first, as docs/internals/architecture.md lists them.
FOLDERS = {
    "tracer": "errors regions specs support trace compare graph selector record logs pictures "
    "tools commands cli native",
    "replay": "gpus undo observe accuracy scheduler executor costs report rerun apply measure "
    "probing sweep selftest testing tuning commands cli",
    "tracer/native": "core process stacks fingerprints labels torch record intercept",
    "replay/native": "common gpu emulation cpu level3 sketch executor probe undo overlay",
    "replay/kernels": "common nvidia sm80 sm90 cdna",
}


def imported(source):
    """Every module that the source may import, in a function or by a literal name too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import could cross a layer unseen"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(BY_NAME):
            yield from (x.value for x in node.args[:1] if isinstance(x, ast.Constant))


@pytest.mark.parametrize("package", LAYERS[:4])
def test_a_package_imports_none_above_it(package):
    banned = {*LAYERS[LAYERS.index(package) + 1 :], *(IMPURE if package == "passes" else ())}
    prefixes = tuple(f"{name}." for name in banned)
    files = list((ROOT / package).rglob("*.py"))
    assert files
    found = [(path, name) for path in files for name in imported(path.read_text())]
    assert [(path, name) for path, name in found if f"{name}.".startswith(prefixes)] == []


def test_every_form_of_import_is_seen():
    source = "import os, replay.a\ndef f():\n from passes import b; importlib.import_module('c')"
    assert set(imported(source)) == {"os", "replay.a", "passes.b", "c"}


def upward(order, uses):
    """The uses of a later part by an earlier one. A part that is not in the order raises."""
    rank = order.split().index
    return [(user, used) for user, used in uses if rank(user) < rank(used)]


@pytest.mark.parametrize("package", ["tracer", "replay"])
def test_a_folder_imports_none_above_it(package):
    uses = {
        (path.relative_to(ROOT / package).parts[0].removesuffix(".py"), name.split(".")[1])
        for path in (ROOT / package).rglob("*.py")
        for name in imported(path.read_text())
        if name.startswith(f"{package}.") and path != ROOT / package / "__init__.py"
    }
    assert len(uses) > 30
    assert upward(FOLDERS[package], uses) == []


@pytest.mark.parametrize("folder", [name for name in FOLDERS if "/" in name])
def test_a_folder_of_native_code_includes_none_above_it(folder):
    root = ROOT / folder
    uses = {
        (path.relative_to(root).parts[0], used)
        for path in root.glob("*/**/*.[ch]*")
        if "__pycache__" not in path.parts
        for used in re.findall(r'#include "(?:\.\./)?(\w+)/', path.read_text())
        if (root / used).is_dir()
    }
    assert uses
    assert upward(FOLDERS[folder], uses) == []


def callers_first(sources):
    """The files, in an order in which none uses what an earlier one defines. Raises CycleError."""
    texts = {name: re.sub(r'//.*|".*?"', "", text) for name, text in sources.items()}
    definition = re.compile(
        r"^(?!static|extern|typedef)\w[\w *]*?\b(gt_\w+)(?:\([^;{]*\) {|\S* =)", re.M
    )
    homes = {symbol: name for name, text in texts.items() for symbol in definition.findall(text)}
    uses = {
        name: {homes[word] for word in re.findall(r"gt_\w+", text) if word in homes} - {name}
        for name, text in texts.items()
    }
    return list(TopologicalSorter(uses).static_order())[::-1]


def test_no_c_files_call_each_other_in_a_circle():
    paths = (path for name in ("tracer", "replay") for path in (ROOT / name).rglob("*.c"))
    order = callers_first({str(path.relative_to(ROOT)): path.read_text() for path in paths})
    chain = [f"replay/native/gpu/{name}.c" for name in ("device", "paths", "paths/library", "blas")]
    assert [name for name in order if name in chain] == chain


def test_a_circle_through_a_table_is_seen():
    with pytest.raises(CycleError):
        callers_first({"a": "int gt_f(int x) {\n gt_t[x]; }", "b": "const f gt_t[] = {gt_f};"})
