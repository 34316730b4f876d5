"""Tasks for the scheduler's tests, in a module that is quick to import."""

import os
import signal
import subprocess
import tempfile

from replay.undo import Undo


def _start(undo, folder, script, **options):
    environment = os.environ | undo.environment | {"LD_PRELOAD": str(undo.library)}
    process = subprocess.Popen(
        ["sh", "-c", script], cwd=folder, env=environment, start_new_session=True, **options
    )
    undo.watch(process.pid)
    return process


def rerun(folder, script):
    """The words that a shell script prints, with its files put back."""
    with Undo() as undo, tempfile.TemporaryFile("w+") as out:
        undo.status = _start(undo, folder, script, stdout=out).wait()
        out.seek(0)
        return out.read().split()


def die_with_the_watchdog(folder):
    with Undo() as undo:
        _start(undo, folder, "echo rewritten >state").wait()
        undo._watchdog.kill()
        os.kill(os.getpid(), signal.SIGKILL)
