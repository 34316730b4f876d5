"""What is loaded before any work starts. benchmarks/startup.py shows the time that it takes."""

import json
import sys

import pytest

_HELP = """
import contextlib, io, json, sys
before = set(sys.modules)
from {0} import cli, commands
names = [path.stem for path in __import__("pathlib").Path(commands.__path__[0]).glob("[a-z]*.py")]
names = [name.removesuffix("_logs") for name in names if name != "default"]
for words in (["--help"], ["--version"], *([name, "--help"] for name in names)):
    sys.argv[1:] = words
    with contextlib.redirect_stdout(io.StringIO()) as text:
        try:
            cli.main()
        except SystemExit as end:
            assert not end.code and "{0}" in text.getvalue(), words
print(json.dumps(sorted(set(sys.modules) - before)))
"""


def outside(modules):
    return {name.partition(".")[0] for name in modules} - sys.stdlib_module_names


@pytest.mark.parametrize("command", ["tracer", "replay"])
def test_help_and_version_import_no_library_but_click(work, command):
    modules = json.loads(work.run(sys.executable, "-c", _HELP.format(command)).stdout)
    assert outside(modules) == {"click", "tracer", command}
    assert len([name for name in modules if name.startswith(("tracer", "replay"))]) < 40


def test_importing_the_api_imports_nothing_else(work):
    code = "import sys; was = {*sys.modules}; import gemmtrace; print(*{*sys.modules} - was)"
    assert outside(work.run(sys.executable, "-c", code).stdout.split()) == {"gemmtrace"}
