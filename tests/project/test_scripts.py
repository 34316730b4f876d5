"""The Makefile, CI's script, and the script by which CI follows the docs."""

import shutil
import sys
import sysconfig

from tests.support import ROOT, need, tool


def test_a_change_to_any_native_source_rebuilds(work):
    listed = work.run(
        tool("make"), "-sC", ROOT, "--eval", "listed: ; @echo $(BUILT_FROM)", "listed"
    ).stdout.split()
    sources = {
        str(path.relative_to(ROOT))
        for folder in ("tracer", "replay", "third_party")
        for pattern in (f"**/{each}" for each in ("native/**/*.*", "*.[ch]", "abi.py"))
        for path in (ROOT / folder).glob(pattern)
        if path.suffix != ".pyc"
    }
    assert len(sources) > 50
    assert sources - set(listed) == set()


def test_the_javascript_lint_follows_names_across_scripts(work):
    need("deno")

    def lint(second_script, status):
        scripts = work.write("a.js", "const shared = 1;\n"), work.write("b.js", second_script)
        make = (tool("make"), "-sC", ROOT, "--old-file=.venv/has-lint", "lint-js")
        settings = (
            f"BIN={sysconfig.get_path('scripts')}",
            f"SCRIPTS={scripts[0]} {scripts[1]}",
            "PAGE_GLOBALS=document",
        )
        return work.run(*make, *settings, status=status).stderr

    lint("document.title = shared;\n", 0)
    assert "missing is not defined" in lint("document.title = shared + missing;\n", 2)
    assert "`shared` is never used" in lint("document.title = 1;\n", 2)


def test_a_page_fails_on_a_failing_command_or_a_line_that_is_not_printed(work):
    def follow(page, status):
        return work.run(
            sys.executable,
            ROOT / "tests/support/run_page.py",
            work.write("page.md", page),
            status=status,
        ).stderr

    prints = "```python\nprint('took  3.5 ms, at most')\n```\n"
    follow(prints + "```text\ntook 12 s, ...\n```\n", 0)
    assert "at least" in follow(prints + "```text\ntook 3.5 ms, at least\n```\n", 1)
    assert "exited with status" in follow("Run:\n\n    tracer --no-such-option\n", 1)
    assert "nothing to run" in follow("Run:\n\n    make\n", 1)


_FAKE = """
    #!/bin/sh
    command="${0##*/} $*"
    echo "$command" >>"$LOG"
    [ "$command" != "$FAILING" ]
"""


def test_ci_fails_when_any_of_its_commands_does(work):
    """Its PATH has fakes, and of real programs only those that install nothing."""
    on_path = ["apt-get", "clang-format-19", "git", "make"]
    in_venv = ["pip", "python", "uv"]
    for name in (
        ".ci/install",
        *(f"bin/{x}" for x in on_path),
        *(f".venv/bin/{x}" for x in in_venv),
    ):
        work.write(name, _FAKE).chmod(0o755)
    for name in ("cat", "cp", "dirname", "grep", "mkdir", "mktemp", "rm", "touch", "xargs"):
        (work.path / "bin" / name).symlink_to(tool(name))
    (work.path / "examples").mkdir()
    run, log = (tool("bash"), shutil.copy(ROOT / ".ci/run", work.path / ".ci")), work.path / "log"
    work.variables = {"PATH": work.path / "bin", "LOG": log}

    work.run(*run)
    commands = set(log.read_text().splitlines())
    assert {"make test", "make test-rocm test-cuda", "make lint", "make demo"} < commands
    assert {command.split()[0] for command in commands} == {"install", *on_path, *in_venv}
    for command in commands:
        work.variables["FAILING"] = command
        work.run(*run, status=1)
