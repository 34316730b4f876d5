"""Lets a user have a module of their own named `tracer`, `passes` or `replay`.

The name then stays theirs. Our package of that name is *set aside*: it is loaded as
`gemmtrace._own.NAME`, and all our modules get an `__import__` that looks for it there.
"""

from __future__ import annotations

import builtins
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from types import ModuleType

__path__: list[str] = []
_PACKAGES = ("tracer", "passes", "replay")
_HOME = os.path.dirname(os.path.dirname(__file__))  # noqa: PTH120
_set_aside: set[str] = set()


def set_aside_hidden() -> None:
    """Sets aside each package whose name, if it were imported now, would give the user's module."""
    for name in set(_PACKAGES) - _set_aside:
        if name in sys.modules:
            found = getattr(sys.modules[name], "__file__", None)
        elif not (found := (spec := PathFinder.find_spec(name)) and spec.origin):
            continue
        # Our own checkout may come before the installed copy, as when pytest runs there.
        if not found or _content(found) != _content(_spec(name).origin or ""):
            _set_aside.add(name)


def full_name(name: str) -> str:
    """By which one of our modules is imported."""
    return f"{__name__}.{name}" if name.partition(".")[0] in _set_aside else name


def _content(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return file.read()
    except OSError:
        return None


def _spec(package: str) -> ModuleSpec:
    """Ours. An editable install has a finder of its own, which knows where the libraries are."""
    for finder in sys.meta_path:
        if finder is not _Finder and (spec := finder.find_spec(package, [_HOME])):
            return spec
    raise ImportError(f"gemmtrace's package `{package}` is not in {_HOME}")


def _import(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    if level or full_name(name) == name:
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(full_name(name), globals, locals, fromlist)
    return module if fromlist else sys.modules[full_name(name.partition(".")[0])]


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        top, plain = name.partition(".")[0], name.removeprefix(f"{__name__}.")
        if plain != name and plain in _PACKAGES:
            _set_aside.add(plain)  # as a child process learns it
        if top in _set_aside:  # the user's, which an editable install's finder would not give
            return PathFinder.find_spec(name, path)
        if not _set_aside or top not in (*_PACKAGES, "gemmtrace") or name == "gemmtrace":
            return None
        spec = _spec(plain) if plain in _PACKAGES else PathFinder.find_spec(name, path)
        if spec and spec.origin and spec.origin.endswith(".py"):
            spec.name, spec.loader = name, _Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder)
set_aside_hidden()
