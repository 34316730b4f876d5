"""One browser tab, which every test of the page shares."""

import pytest

from tests.support.browser import Viewer, chromium
from tracer.tools.graph import write_graph


@pytest.fixture(scope="package")
def one_tab():
    with chromium() as browser:
        yield Viewer(browser)


@pytest.fixture
def viewer(one_tab):
    one_tab.reset()
    yield one_tab
    assert one_tab.complaints == []


@pytest.fixture
def show(viewer, tmp_path):
    def show(trace):
        with trace:
            write_graph(trace, tmp_path / "graph.html")
        viewer.open(tmp_path / "graph.html")

    return show
