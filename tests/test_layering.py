"""Imports go one way: tracer, then passes, then replay."""

import re

import pytest

from tests.support import ROOT


@pytest.mark.parametrize(("package", "above"), [("tracer", "passes|replay"), ("passes", "replay")])
def test_a_package_imports_none_above_it(package, above):
    files = list((ROOT / package).rglob("*.py"))
    assert files
    pattern = re.compile(rf"^\s*(from|import) ({above})\b", re.MULTILINE)
    assert [path.name for path in files if pattern.search(path.read_text())] == []
