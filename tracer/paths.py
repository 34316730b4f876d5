"""Where gemmtrace keeps things: its native libraries, and the user's state and cache."""

import os
from pathlib import Path
from types import ModuleType

from tracer.errors import GemmtraceError


def native_library(package: ModuleType, name: str) -> Path:
    """A shared library that the build put in one of our packages."""
    # An editable install spreads a package over the source folder and site-packages.
    for folder in package.__path__:
        if (path := Path(folder, name)).is_file():
            return path
    raise GemmtraceError(f"{name} is not built: install gemmtrace with `pip install .`")


def state_folder() -> Path:
    return _user_folder("XDG_STATE_HOME", ".local/state")


def cache_folder() -> Path:
    return _user_folder("XDG_CACHE_HOME", ".cache")


def _user_folder(variable: str, default: str) -> Path:
    folder = Path(os.environ.get(variable) or Path.home() / default).absolute() / "gemmtrace"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise GemmtraceError(
            f"cannot make {folder}: {error.strerror}. Set {variable} to a writable folder"
        ) from error
    return folder
