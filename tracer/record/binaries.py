"""Reads from an ELF file how it is linked. Nothing is run or loaded."""

import os
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

_SYMBOL = np.dtype([("name", "u4"), ("info", "u2"), ("section", "u2"), ("rest", "V16")])
_Found = TypeVar("_Found")
_Symbols = tuple[frozenset[str], frozenset[str]]
"""The defined ones, and the undefined."""


def binary_signs(path: Path, names: re.Pattern[bytes], is_program: bool) -> list[str]:
    """The signs, as `blindspots` lists them, of the program itself or of a file that it loads.

    There are none unless it is a readable 64-bit ELF. Only symbols with `names` in them count.
    """

    def signs_of(elf: Any) -> list[str]:
        has_loader = any(segment["p_type"] == "PT_INTERP" for segment in elf.iter_segments())
        dynamic = elf.get_section_by_name(".dynamic")
        needed = tuple(tag.needed for tag in dynamic.iter_tags("DT_NEEDED")) if dynamic else ()
        if is_program and not has_loader and not needed:
            return ["static"]
        exports, imports = _symbols(elf, ".dynsym", names)
        defined, _ = _symbols(elf, ".symtab", names)
        # The functions it defines that a preloaded library cannot replace.
        private = defined | exports if has_loader else defined - exports
        signs = ["setuid"] if is_program and _changes_user(path) else []
        signs += (f"library {name}" for name in needed)
        signs += (f"imports {name}" for name in imports)
        return signs + [f"private {name}" for name in private]

    return _read(path, signs_of) or []


def dynamic_symbols(path: Path, names: re.Pattern[bytes]) -> _Symbols:
    """Those with `names` in them that it exports, and that it imports."""
    return _read(path, lambda elf: _symbols(elf, ".dynsym", names)) or (frozenset(), frozenset())


def _read(path: Path, reader: Callable[[Any], _Found]) -> _Found | None:
    """None unless it is a readable 64-bit ELF."""
    from elftools.common.exceptions import ELFError  # slow, and most commands read no binary
    from elftools.elf.elffile import ELFFile

    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            elf: Any = ELFFile(file)
            return reader(elf) if elf.elfclass == 64 else None
    except (OSError, ELFError, ValueError, AttributeError, OverflowError, MemoryError):
        return None


def _changes_user(path: Path) -> bool:
    """Whether it is setuid or setgid to someone other than this user."""
    status = path.stat()
    return bool(
        (status.st_mode & stat.S_ISUID and status.st_uid != os.getuid())
        or (status.st_mode & stat.S_ISGID and status.st_gid != os.getgid())
    )


def _symbols(elf: Any, section: str, names: re.Pattern[bytes]) -> _Symbols:
    """pyelftools would take seconds over a large table."""
    table = elf.get_section_by_name(section)
    strings = table.stringtable.data() if table is not None else b""
    if not (hits := [match.start() for match in names.finditer(strings)]):
        return frozenset(), frozenset()
    symbols = np.frombuffer(table.data(), _SYMBOL)
    ends = np.flatnonzero(np.frombuffer(strings, "u1") == 0)
    symbols = symbols[np.isin(ends.searchsorted(symbols["name"]), ends.searchsorted(hits))]

    def named(some: Any) -> frozenset[str]:
        found = (strings[at : strings.index(0, at)] for at in some["name"].tolist())
        return frozenset(name.decode(errors="replace") for name in found if names.search(name))

    return named(symbols[symbols["section"] != 0]), named(symbols[symbols["section"] == 0])
