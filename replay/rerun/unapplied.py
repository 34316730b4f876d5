"""The check that whatever measures a plan starts with. Light to import."""

import os

from tracer.errors import GemmtraceError


def check_unapplied() -> None:
    """Refuses to go on in an environment that `replay apply` has given a plan."""
    if os.environ.get("GEMMTRACE_PLAN"):
        raise GemmtraceError(
            "GEMMTRACE_PLAN is set, so native calls here would be rewritten and every figure "
            "wrong. Use a shell without the variables of `replay apply`"
        )
    from tracer.record.layers import is_applying  # slow

    if is_applying():
        raise GemmtraceError(
            "a plan is being applied, so native calls here would be rewritten and every figure "
            "wrong. Leave the block of `gemmtrace.applied` first"
        )
