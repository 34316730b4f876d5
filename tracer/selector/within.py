"""The selector key `within`. native/core/selector.c matches it inside the traced process."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from tracer.trace.model import Frame

_FUNCTION = re.compile(r"<\w+>|(?!\d)\w+(::(?!\d)\w+)*")
_VALID = "Valid: ccsd.py, solver.py:iterate, iterate, linalg::times, libfoo.so:solve"


@dataclass(frozen=True)
class Within:
    """A file, a function, or a function of a file, anywhere on a call's stack."""

    path: str = ""
    """The last components of the path of a source file, a library or a program."""
    function: str = ""

    @classmethod
    def parse(cls, text: str) -> "Within":
        """A single name is a function's, unless it has a dot or a slash."""
        if _FUNCTION.fullmatch(text):
            return cls(function=text)
        folder, slash, name = re.sub(r"^(\./+)+", "", text).rpartition("/")
        name, colon, function = name.partition(":")
        if not name or "*" in text or "\0" in text:
            raise ValueError(f"{text!r} names no file or function, and has no wildcards. {_VALID}")
        if colon and not _FUNCTION.fullmatch(function):
            hint = " `source` takes lines." if function[:1].isdigit() else ""
            raise ValueError(f"{function!r} is not the name of a function.{hint} {_VALID}")
        return cls(folder + slash + name, function)

    @property
    def needs_trace(self) -> bool:
        """Compiled code gets its source files from debug information, after the run."""
        return bool(self.path) and not re.search(r"\.(py|so(\.\d+)*)$", self.path)

    @cached_property
    def symbols(self) -> tuple[str, ...]:
        """Shell patterns for the function's symbol in C, Fortran and C++."""
        if not self.function:
            return ()
        *scopes, name = self.function.split("::")
        module, routine = (scopes[-1].lower() if scopes else "*"), name.lower()
        mangled = "*".join(f"{len(part.encode())}{part}" for part in (*scopes, name))
        found = [
            f"__{module}_MOD_{routine}",  # a Fortran module's procedure: GNU, Intel and Flang
            f"{module}_mp_{routine}_",
            f"_QM{module}P{routine}",
            f"_ZN*{mangled}[EIB]*",
            f"_ZZN*{mangled}[EIB]*",  # a lambda in it
        ]
        if not scopes:
            found += [name, f"{routine}_", *(f"_Z{x}{mangled}*" for x in ("", "L", "Z", "ZL"))]
        return tuple(found)

    def matches(self, frame: Frame) -> bool:
        paths = (frame.file, frame.module)
        if self.path and not any(x == self.path or x.endswith(f"/{self.path}") for x in paths):
            return False
        if not (self.function and frame.module):
            return self.function in ("", frame.function)
        symbol = frame.function.partition(".")[0]  # without a suffix such as ._omp_fn.0
        return any(fnmatchcase(symbol, pattern) for pattern in self.symbols)

    def __str__(self) -> str:
        return ":".join(filter(None, (self.path, self.function)))
