"""Numbers in text: their values, how finely they were printed, and what each is a value of."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tracer.errors import GemmtraceError
from tracer.schema import Array

# Words are matched too, so that the digits inside them are passed over.
_TOKEN = re.compile(
    r"""
    (?> (?P<mantissa> [-+]? (?: \d+ (?P<point> \.\d* )? | (?<!\.) \.\d+ ) )
        (?: [ed] (?P<exponent> [-+]?\d{1,4} ) )? )
    (?(point) [^\W\d_]* | j? )    # 1.5ms and 2j are numbers, 3rd and 7f are not
    (?! \w | \.\d )
    | (?P<special> [-+]? (?: nan | inf(?:inity)? ) ) j? \b
    | (?P<word> \w+ (?: \.\d\w* )* )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_TERMINAL_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, which it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}

_Number = tuple[float, float]
"""A value, and one unit of its last printed digit."""


@dataclass(frozen=True, eq=False)
class Printed:
    """Numbers in the order of their text."""

    values: Array
    steps: Array
    """One unit of each number's last digit."""
    series: dict[str, Array]
    """The positions of the values of each quantity, by the word or column head that names it."""


def decode(data: bytes) -> str:
    """The text with plain line ends and minus signs, and without a terminal's colour codes."""
    encodings = (name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
    text = data.decode(next(encodings, "utf-8-sig"), errors="replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("−", "-")
    return _TERMINAL_ESCAPE.sub("", text)


def is_text(decoded: str) -> bool:
    """A few undecodable bytes are allowed, as accents in a legacy encoding."""
    return not _CONTROL_CHARACTER.search(decoded) and decoded.count("\ufffd") <= len(decoded) / 8


def all_numbers(text: str) -> Printed:
    return _gather(_labelled(text))


def matched_numbers(text: str, pattern: re.Pattern[str]) -> Printed:
    """The numbers in each group of each match, or in the whole match if there are no groups."""
    return _gather(_captured(text, pattern))


def _labelled(text: str) -> Iterator[tuple[str, _Number]]:
    label = ""
    heads: list[str] = []
    for line in text.split("\n"):
        row = []
        for token in _TOKEN.finditer(line):
            if token["word"]:
                label = token["word"]
            else:
                row.append((label, _number(token)))
        if not row:
            if any(map(str.isalpha, line)):  # a blank line or a rule does not end a table
                heads = _column_heads(line)
        elif len(row) == len(heads):
            yield from zip(heads, (number for _, number in row), strict=True)
        else:
            yield from row


def _column_heads(line: str) -> list[str]:
    line = line.strip("#| \t")
    heads = re.split(r"[,;|\t]" if re.search(r"[,;|\t]", line) else r"\s+", line)
    return [head.strip() for head in heads]


def _captured(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[str, _Number]]:
    names = {index: name for name, index in pattern.groupindex.items()}
    for match in pattern.finditer(text):
        if not pattern.groups:
            yield from _labelled(match[0])
        for index, part in enumerate(match.groups(), 1):
            numbers = [number for _, number in _labelled(part or "")]
            if part and not numbers:
                raise GemmtraceError(
                    f"group {index} matched {part[:40]!r}, which is not a number. "
                    "Write (?:...) for a group that is not to be compared"
                )
            yield from ((names.get(index, f"group {index}"), number) for number in numbers)


def _number(token: re.Match[str]) -> _Number:
    if token["special"]:
        return float(token["special"]), math.inf
    exponent = int(token["exponent"] or 0)
    decimals = len(token["mantissa"].partition(".")[2])
    return float(f"{token['mantissa']}e{exponent}"), float(f"1e{exponent - decimals}")


def _gather(numbers: Iterable[tuple[str, _Number]]) -> Printed:
    values, steps = [], []
    series: dict[str, list[int]] = {}
    for position, (label, (value, step)) in enumerate(numbers):
        values.append(value)
        steps.append(step)
        series.setdefault(label, []).append(position)
    positions = {label: np.array(members) for label, members in series.items()}
    return Printed(np.array(values), np.array(steps), positions)


def resolution(values: Array, steps: Array) -> float:
    """The relative Frobenius error that rounding one series to its printed digits could hide."""
    known = np.isfinite(values) & np.isfinite(steps) & (steps > 0)
    sizes, steps = np.abs(values[known]), steps[known]
    if not sizes.any():
        return 1.0 if sizes.size else 0.0
    # %g and repr drop trailing zeros, so a short number is as fine as the finest beside it, whether
    # the format fixes the decimals or the significant digits.
    nonzero = sizes > 0
    decades = 10 ** np.floor(np.log10(sizes[nonzero]))
    steps = np.maximum(steps.min(), decades * (steps[nonzero] / decades).min())
    scale = sizes.max()
    return float(np.linalg.norm(steps / scale) / np.linalg.norm(sizes / scale) / 2)
