"""A spool's description of its run, from which `tracer recover` can make the trace.

Each recorder keeps one manifest: in the spool, or for a rank of a job in a folder within it.
"""

from __future__ import annotations

import json
import re
import socket
from contextlib import suppress
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path

from tracer.errors import GemmtraceError
from tracer.specs import abi
from tracer.support import files
from tracer.trace.model import Run, run_from_json, typed

NAME = "run.json"
_STREAMS_VERSION = 1
LAYOUT = f"{_STREAMS_VERSION}-{sha256(repr(abi.RECORDS).encode()).hexdigest()[:12]}"


@dataclass(frozen=True)
class Manifest:
    run: Run
    symbols: tuple[str, ...]
    trace_name: str
    """The name that the trace was to have, beside the spool."""
    rank: int
    host: str
    pid: int
    started: int
    """With `host` and `pid` it identifies the recorder: see `start_ticks`."""
    finished: bool = False
    """Whether the program has ended, and `run` has its status."""
    layout: str = LAYOUT

    def write(self, folder: Path) -> None:
        files.write_json(folder / NAME, asdict(self) | {"symbols": " ".join(self.symbols)})


def read_manifests(spool: Path) -> list[Manifest]:
    """By rank. Raises GemmtraceError for one that this version cannot use."""
    found = (_read(path) for path in (*spool.glob(NAME), *spool.glob(f"rank-*/{NAME}")))
    return sorted(found, key=lambda manifest: manifest.rank)


def leftover_spools(folder: Path, since_ns: int = 0) -> list[Path]:
    """The spools in a folder that no recorder on this host still uses, oldest first."""
    found = []
    for spool in folder.glob(".*.spool"):
        with suppress(OSError, GemmtraceError):  # it may be going as we look
            changed = max(path.stat().st_mtime_ns for path in (spool, *spool.iterdir()))
            manifests = read_manifests(spool) if changed > since_ns else []
            if manifests and not any(is_alive(m.host, m.pid, m.started) for m in manifests):
                found.append((changed, spool))
    return [spool for _, spool in sorted(found)]


def this_host() -> str:
    """As native/core/process.c spells it."""
    return re.sub(r"[\s/]", "_", socket.gethostname()) or "unknown"


def start_ticks(pid: int) -> int:
    """When a living process started, which tells it from a later one with its id; else -1."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        if fields[0] not in b"ZX":
            return int(fields[19])
    return -1


def is_alive(host: str, pid: int, started: int) -> bool:
    """Whether the process is known to be running, which on another host it never is."""
    return host == this_host() and start_ticks(pid) == started >= 0


def _read(path: Path) -> Manifest:
    try:
        members = json.loads(path.read_bytes())
        if members["layout"] != LAYOUT:
            raise GemmtraceError(
                f"the spool {path.parent} was made by a gemmtrace with another record layout: "
                "recover it with the version that recorded it"
            )
        members |= {"run": run_from_json(members["run"])}
        manifest: Manifest = typed(
            Manifest, members | {"symbols": tuple(str(members["symbols"]).split())}
        )
    except OSError as error:
        raise GemmtraceError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise GemmtraceError(f"the spool {path.parent} is damaged: {NAME}: {error}") from error
    return manifest
