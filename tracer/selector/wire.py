"""Selectors in the form that the traced process reads (native/core/reader.h and selector.h)."""

import os
import struct
from collections.abc import Iterable, Iterator

from tracer.errors import GemmtraceError
from tracer.selector import MAX_NUMBER, Selector, Span, parse_selector
from tracer.selector.saved_site import SavedSite

Item = int | bytes

_MAX_VARIABLE = 120_000  # Linux takes 128 KiB for one variable


def encode(items: Iterable[Item]) -> bytes:
    """64-bit integers, and strings with their length before them."""
    return b"".join(
        struct.pack("=q", len(item)) + item if isinstance(item, bytes) else struct.pack("=q", item)
        for item in items
    )


def selector_items(where: Selector) -> Iterator[Item]:
    """A selector that needs no trace."""
    sites = [Span(number, number) for site in where.site for number in _site_numbers(site)]
    dtypes = [Span(dtype, dtype) for dtype in where.dtype]
    operations = [Span(operation, operation) for operation in where.operation]
    sizes = where.m, where.n, where.k, where.batch
    for spans in (sites, where.occurrence, dtypes, *sizes, operations):
        yield len(spans)
        for span in spans:
            yield from _span(span)
    yield len(where.source)
    for source in where.source:
        yield os.fsencode(source.path)
        yield from _span(source.lines or Span(-1, None))
    yield len(where.within)
    for each in where.within:
        yield from (os.fsencode(each.path), each.function.encode(), len(each.symbols))
        yield from map(str.encode, each.symbols)
    yield len(where.label)
    for glob in where.label:
        yield glob.anchored.encode()
    yield len(where.module)
    for module in where.module:
        yield module.expanded.encode()


def selection_environment(text: str | None) -> dict[str, str]:
    """What makes the interposer capture values only for the calls that `--select` picks."""
    if text is None:
        return {}
    where = parse_selector(text)
    if keys := where.keys_needing_trace:
        raise GemmtraceError(
            f"a running program cannot tell which calls {' and '.join(keys)} would select. Use "
            "module, label, site, occurrence, operation, dtype, m, n, k, batch, a function or a "
            ".py file. `tracer show` prints the sites of a run with --capture meta"
        )
    value = encode(selector_items(where)).hex()
    if len(value) > _MAX_VARIABLE:
        raise GemmtraceError("the selector is too long: use ranges in place of lists")
    return {"GEMMTRACE_SELECT": value}


def _site_numbers(site: str) -> list[int]:
    """A number with bit 48 set is an id that selects only a site with no fingerprint."""
    if isinstance(site, SavedSite) and site.key:
        return [int(site.key, 16), int(site, 16) | 1 << 48]
    return [int(site, 16)]


def _span(span: Span) -> tuple[int, int, int]:
    return span.low, MAX_NUMBER if span.high is None else span.high, span.step
