"""The function of `tracer diff`."""

from pathlib import Path

from tracer.support import files
from tracer.support.command_result import CommandResult, Outputs
from tracer.support.text import counted
from tracer.tools.diff.difference import diff
from tracer.tools.diff.text import describe
from tracer.trace.reader import Trace


def diff_files(first: Path, second: Path, outputs: Outputs = ()) -> CommandResult:
    with Trace(first) as a, Trace(second) as b:
        files.check_outputs(outputs, *a.own_files(), *b.own_files())
        notes, pair = [], [a, b]
        for index, (own, other) in enumerate(((a, b), (b, a))):
            if not other.run.sees_opt_in and (count := int(own.calls["opt_in"].sum())):
                pair[index] = own.without_opt_in()
                notes.append(
                    f"{other.path} is from a release that did not see routines such as symm and "
                    f"trsm, so {counted(count, 'call')} of {own.path} had to be left out. The "
                    "others are numbered without them"
                )
        found = diff(*pair)
        found.notes += notes
        lines = describe(found, *pair)
    return CommandResult(lambda _: lines, found.to_json)
