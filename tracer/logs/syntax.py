"""Splits what both libraries write, bench commands and one-line YAML entries, into fields."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from tracer.logs.gemm import Unreadable, integer
from tracer.support.text import shorten

_SYNONYMS = {
    "f": "function",
    "r": "precision",
    "transposea": "transa",
    "trans": "transa",
    "transposeb": "transb",
    "sizem": "m",
    "sizen": "n",
    "sizek": "k",
    "batch": "batch_count",
    "composite_compute_type": "compute_type",
    **{f"bs{x}": f"stride_{x}" for x in "abc"},
}
_OPTION = re.compile(r"--?([a-z]\w*)(?:=(.*))?")
_SHELL = re.compile(r"\s\d>|[|;&>`]")
_PASTED = str.maketrans("\xa0\u2018\u2019\u201c\u201d\u2013\u2014\u2212", " ''\"\"---")
_SOMETIMES_LOGGED = ("api", "alphai", "betai")


class BenchCommand:
    """A command of rocblas-bench or hipblaslt-bench, up to any pipe or redirection."""

    def __init__(self, text: str) -> None:
        command, _, self.comment = text.partition("#")
        self.options: list[tuple[str, str]] = []
        self._stray: list[str] = []
        for quoted in _SHELL.split(command, 1)[0].split()[1:]:
            word = quoted.strip("\"',")
            if option := _OPTION.fullmatch(word) if word not in ("-nan", "-inf") else None:
                self.options.append((field_name(option[1]), option[2] or ""))
            elif self.options and not self.options[-1][1]:
                self.options[-1] = (self.options[-1][0], word)
            elif word:
                self._stray.append(word)

    @property
    def calls(self) -> int | None:
        """The count in the comment that `tracer export` writes."""
        count = re.match(r" *(\d+) calls?\b", self.comment)
        return call_count(count[1]) if count else None

    def fields(self) -> dict[str, str]:
        """Its options, less the values that the comment of `tracer export` calls unknown."""
        if self._stray:
            raise Unreadable(f"{shorten(self._stray[0])!r} is not an option or its value")
        unknown = re.findall(r"\b(alpha|beta|flags) unknown", self.comment)
        return _once_each(self.options) | {x: "invalid" if x == "flags" else "nan" for x in unknown}

    def check_not_cut(
        self, logged: Sequence[str], may_end_at_k: bool, sometimes: Collection[str] = ()
    ) -> None:
        """Refuses a command that is just the start of a line with the options `logged`.

        Defaults would invent the rest of it. People do often type the start up to -k.
        """
        skipped = (*_SOMETIMES_LOGGED, *sometimes)
        names = [name for name, _ in self.options if name not in skipped]
        last, value = self.options[-1]
        is_half = not value and any(x.startswith(last) for x in (*logged, *skipped, *_SYNONYMS))
        if is_half and names[-1:] == [last]:
            names, may_end_at_k = names[:-1], False
        is_start = len(names) < len(logged) and names == list(logged[: len(names)])
        if is_start and not (may_end_at_k and names[-1:] == ["k"]):
            raise Unreadable(
                f"it ends before its {logged[len(names)]}, as a logged line does that was cut "
                "short or wrapped. If it was typed so, give the remaining options"
            )


def entry_fields(text: str) -> dict[str, str]:
    """The keys and values of `{ key: value, ... }`."""
    if not text.startswith("{"):
        raise Unreadable("its keys are not in braces on one line, and the file is not all YAML")
    body, brace, _ = text[1:].partition("}")
    if not brace:
        raise Unreadable("it has no closing brace")
    fields = []
    for item in re.split(r",(?![^(),]*\))", body.rstrip(" ,")):
        key, colon, value = (part.strip(" \t\"'") for part in item.partition(":"))
        if not colon:
            raise Unreadable(f"{shorten(key)!r} is not a key and its value")
        fields.append((field_name(key), value))
    return _once_each(fields)


def as_typed(text: str) -> str:
    """Undoes what a web page or a word processor does to spaces, quotes and hyphens."""
    return text if text.isascii() else text.translate(_PASTED)


def field_name(key: str) -> str:
    key = key.lstrip("-")  # in a profile log, gemmt has `--transposeA` and `--transposeB`
    return _SYNONYMS.get(key, key)


def is_set(fields: Mapping[str, str], switch: str) -> bool:
    """On a command line a switch may have no value."""
    return fields.get(switch, "0") not in ("0", "false", "none")


def call_count(text: str) -> int:
    if (count := integer("count of calls", text)) < 1:
        raise Unreadable(f"its count of calls is {count}")
    return count


def _once_each(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, value in pairs:
        if fields.setdefault(name, value) != value:
            raise Unreadable(f"it gives {shorten(name)} twice, as two lines run together would")
    return fields
