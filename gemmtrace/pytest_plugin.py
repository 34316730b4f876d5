"""The pytest plugin, which docs/reference/pytest.md describes.

pytest loads this module in every run, so it imports nothing of ours until a test uses it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from gemmtrace import Call, Pipeline, Trace
    from gemmtrace._arguments import File, Requirements, Texts
    from gemmtrace._callables import Check, Program, Programs
    from tracer.trace import reader as traces

__all__ = ["Gemms"]

_UPDATED = "gemmtrace_updated"
_TRACES: pytest.StashKey[dict[Path, traces.Trace]] = pytest.StashKey()
_GOLDEN: pytest.StashKey[dict[Path, str]] = pytest.StashKey()
"""For each golden trace, the first test that passed with it."""


class Gemms:
    """The `gemms` fixture. Paths start at the test file's folder, and commands run there."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._request = request

    def assert_calls_within_budget(
        self,
        trace: Trace | File,
        pipeline: Pipeline | File,
        budget: float,
        *,
        arithmetic: str = "ieee",
        backend: str = "cpu",
    ) -> None:
        """Fails if an offline replay moves any call's output by more than `budget`, relatively.

        No program is run, so this says nothing of what other code makes of those errors.
        """
        with _failing(self._request.node):
            from gemmtrace._testing import check_calls, options
            from gemmtrace._trace import path_of

            asked = options(pipeline, (), budget=budget, arithmetic=arithmetic, backend=backend)
            check_calls(replace(asked, path=path_of(trace)))

    def assert_result_within_budget(
        self,
        command: Program,
        pipeline: Pipeline | File,
        budget: float | None = None,
        *,
        observe: Texts = (),
        arithmetic: str = "ieee",
        require: Requirements = (),
        check: Check | None = None,
        also: Programs = (),
        strict: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Fails unless a live replay gives the verdict `met`. The keywords are those of `replay`.

        It needs `budget` and `observe`, or `require`, or `check`. A pipeline may give the first
        three.
        """
        with _failing(self._request.node):
            from gemmtrace._callables import program_of
            from gemmtrace._testing import check_result, options

            asked = options(
                pipeline,
                program_of(command, required=True),
                budget=budget,
                observe=observe,
                arithmetic=arithmetic,
                require=require,
                check=check,
                also=also,
                strict=strict,
                timeout=timeout,
            )
            check_result(asked)

    def assert_matches(
        self,
        command: Program,
        golden: File,
        tolerance: float | None = 1e-5,
        *,
        select: str | None = None,
    ) -> None:
        """Fails unless the program's GEMMs, or those of `select`, are those of the trace `golden`.

        Operands may differ by `tolerance`, relatively; with None, only their forms are kept and
        compared. Under `--update-gemms`, a golden trace that is missing or differs is written.
        """
        node, update = self._request.node, self._request.config.getoption("update_gemms")
        with _failing(node):
            from gemmtrace._arguments import selector_of
            from gemmtrace._callables import program_of
            from gemmtrace._testing import check_golden

            words, path = program_of(command, required=True), Path(golden)
            owners = node.config.stash.setdefault(_GOLDEN, {})
            owner = owners.get(path.resolve(), node.nodeid)
            rival = "" if owner == node.nodeid else owner
            if written := check_golden(words, path, tolerance, selector_of(select), update, rival):
                node.user_properties.append((_UPDATED, written))
            owners[path.resolve()] = owner


@pytest.fixture
def gemms(request: pytest.FixtureRequest) -> Gemms:
    """Asserts that a pipeline keeps a budget, or that a program makes a golden trace's GEMMs."""
    return Gemms(request)


@pytest.fixture
def gemm_call(request: pytest.FixtureRequest) -> Call:
    """Each recorded call of the traces that the test's `gemm_calls` mark names."""
    if not hasattr(request, "param"):
        pytest.fail('gemm_call needs a mark: @pytest.mark.gemm_calls("trace.h5")', pytrace=False)
    call: Call = request.param
    return call


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("gemmtrace").addoption(
        "--update-gemms",
        action="store_true",
        help="write the golden traces that are missing, or that their programs no longer match",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "gemm_calls(*traces, select=None, per_site=False): run the test once for each recorded "
        "call, or for each site's first, which it takes as the fixture gemm_call",
    )


def pytest_unconfigure(config: pytest.Config) -> None:
    for trace in config.stash.get(_TRACES, {}).values():
        trace.close()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "gemm_call" not in metafunc.fixturenames:
        # The mark of a class or a module need not be meant for all of its tests.
        if any(mark.name == "gemm_calls" for mark in metafunc.definition.own_markers):
            name = metafunc.definition.name
            pytest.fail(f"{name} has the mark gemm_calls, but no argument gemm_call", pytrace=False)
        return
    if not (mark := metafunc.definition.get_closest_marker("gemm_calls")):
        return
    with _failing(metafunc.definition):
        from gemmtrace._testing import cases

        found = cases(mark.args, mark.kwargs, metafunc.config.stash.setdefault(_TRACES, {}))
    parameters = [
        pytest.param(each.call, id=each.name, marks=[*map(pytest.mark.skip, each.obstacles)])
        for each in found
    ]
    metafunc.parametrize("gemm_call", parameters, indirect=True)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    # Through the reports, as under xdist the tests run in other processes.
    for reports in terminalreporter.stats.values():
        for report in reports:
            if isinstance(report, pytest.TestReport) and report.when == "call":
                for name, written in report.user_properties:
                    if name == _UPDATED:
                        terminalreporter.write_line(f"gemmtrace: {written}", yellow=True)


@contextmanager
def _failing(node: pytest.Item) -> Iterator[None]:
    """Works in the test file's folder, and turns our errors into the test's failure."""
    from gemmtrace import GemmtraceError  # first, as it looks for the user's own `replay.py`
    from gemmtrace._testing import printable

    try:
        with chdir(node.path.parent):
            yield
    except GemmtraceError as error:
        message = "\n".join(map(printable, str(error).split("\n")))
        raise pytest.fail.Exception(message, pytrace=False) from None
