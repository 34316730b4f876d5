"""Tells the processes in one log apart, by what their launcher put before each line."""

import re
from collections.abc import Iterable, Iterator

# These say what they are, so a time stamp may come first.
_NAMED = re.compile(
    r"""
      \[ (?: [^][,]* , )? (\d+) \] (?: \[ [^][]* \] )? <std\w+>:  # Open MPI's --tag-output, Horovod
    | \[ (?: rank | default ) (\d+) \] [: ]                       # torchrun
    | \( [^()]* \b pid=(\d+) [^()]* \)                            # Ray
    """,
    re.VERBOSE,
)
# These are mere numbers, so only a count from `uniq -c` may come first.
_BARE = re.compile(
    r"""
    (?P<count> (?= [ \d]{7} [ ] ) [ ]* \d+ [ ] )?
    (?: \[ (\d+) \] [: ]                                          # MPICH's -l
      | (?: [a-z]+ \d [\w.-]* [ ] | [ ]* ) (\d+) : [ ]            # PALS's and srun's --label
    )
    """,
    re.VERBOSE,
)
_LONGEST_PREFIX = 200


def with_ranks(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str, str]]:
    """Each line's number, its rank or "", and its text without the rank.

    A launcher marks a line once, however often a progress bar starts it anew.
    """
    last, rank = 0, ""
    for number, line in lines:
        own, rest = _split(line)
        if own or number != last:
            last, rank = number, own
        yield number, rank, rest


def _split(line: str) -> tuple[str, str]:
    if match := _BARE.match(line):
        before = match["count"] or ""
    elif match := _NAMED.search(line, 0, _LONGEST_PREFIX):
        before = line[: match.start()]
    else:
        return "", line
    return match[match.lastindex or 0], before + line[match.end() :]
