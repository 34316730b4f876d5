"""Where gemmtrace keeps things: its native libraries, and the user's state and cache."""

import filecmp
import os
from functools import cache
from pathlib import Path
from types import ModuleType

from tracer.errors import GemmtraceError


def native_library(package: ModuleType, name: str) -> Path:
    """A shared library that the build put in one of our packages."""
    # An editable install spreads a package over the source folder and site-packages.
    for folder in package.__path__:
        if (path := Path(folder, name)).is_file():
            return path
    checkout = Path(package.__path__[0]).parent
    if (path := _installed_copy(checkout) / Path(package.__path__[0]).name / name).is_file():
        return path
    raise GemmtraceError(f"{name} is not built: install gemmtrace with `pip install .`")


@cache
def _installed_copy(checkout: Path) -> Path:
    """Where the checkout's own code is installed, or else the checkout.

    pytest and `python -c` put the current folder before site-packages, so in the checkout they
    import the sources. The installed libraries serve only if they were built beside just these.
    """
    from importlib import metadata  # slow

    for found in metadata.distributions(name="gemmtrace"):
        root = Path(str(found.locate_file("")))
        shared = [
            str(x) for x in found.files or () if (checkout / x).is_file() and x.parts[0] != ".."
        ]
        if not shared:
            continue
        _, changed, _ = filecmp.cmpfiles(checkout, root, shared, shallow=False)
        if changed:
            raise GemmtraceError(
                f"the sources in {checkout} hide the installed gemmtrace, and {changed[0]} differs "
                "from it. Install them with `pip install -e .`, or work in another folder"
            )
        return root
    return checkout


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
