"""A user's module that is named like one of our packages."""

import sys

import pytest

_OWN = "print(__name__, 'is mine')\n"


@pytest.mark.parametrize(
    ("own", "public"),
    [
        (["replay.py"], "tracer.errors passes.demote tracer.selector"),
        (["tracer.py", "passes/__init__.py"], ""),
    ],
)
def test_both_work_and_ours_never_runs_the_users(work, own, public):
    for name in own:
        work.write(name, _OWN)
    first, *later = (name.partition("/")[0].removesuffix(".py") for name in own)
    program = work.script(f"""
        import importlib, gemmtrace
        import {first}
        a = normal(8, 8)
        with gemmtrace.region("label"):
            print(gemmtrace.record(lambda: a @ a)[0].label)
        # It starts a child process, and pickles the reference run.
        report = gemmtrace.replay(None, "fp16", command=lambda: a @ a, quick=True)
        print(1e-5 < report.error < 1e-3)
        problems = sys.modules[gemmtrace._own.full_name("replay.executor.attached")]
        print(problems.kernels_for_any_gpu("ieee", "library").problems, file=sys.stderr)
        for name in {[*later, *public.split()]}:
            importlib.import_module(name)
        if {bool(public)}:
            import tracer
            assert tracer.region is gemmtrace.region
            assert tracer.errors.GemmtraceError is gemmtrace.GemmtraceError
    """)
    done = work.run(*program)
    assert done.stdout.splitlines() == [
        f"{first} is mine",
        "label",
        "True",
        *(f"{name} is mine" for name in later),
    ]
    assert "cannot compile the kernels" not in done.stderr


def test_the_pytest_plugin_works_beside_one(work):
    work.write("replay.py", "size = 8")
    work.write(
        "test_mine.py",
        """
        import numpy as np, pytest, replay
        def test_it(gemms):
            a = np.full((replay.size, replay.size), 1 / 3, np.float32)
            with pytest.raises(pytest.fail.Exception, match="MISSED"):
                gemms.assert_result_within_budget(lambda: a @ a, "fp16", 1e-5, arithmetic="hopper")
        """,
    )
    work.variables["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    done = work.run(sys.executable, "-m", "pytest", "-p", "gemmtrace.pytest_plugin")
    assert "1 passed" in done.stdout
