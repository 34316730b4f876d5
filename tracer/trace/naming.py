"""Short names for sites, and for the shapes of their calls."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tracer.support.text import counted
from tracer.trace.model import Frame, Site, format_shape
from tracer.trace.table import Table


def shapes(calls: Table) -> str:
    """The commonest shape among some calls, and how many others there are."""
    sizes = np.column_stack([calls[name] for name in ("m", "n", "k", "batch", "operation")])
    # Sorting one hash of each row is many times faster than sorting the rows.
    hashes = sizes @ np.random.default_rng(0).integers(1 << 62, size=5)
    _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    found = sizes[firsts]
    commonest = format_shape(
        *found[np.lexsort((*found.T[::-1], found[:, :4].prod(axis=1), counts))[-1]].tolist()
    )
    return commonest if len(found) == 1 else f"{commonest} +{counted(len(found) - 1, 'shape')}"


def site_names(sites: Sequence[Site], functions: bool = False) -> list[str]:
    """Each site's source, its backward node if it has one, and its `via_texts`.

    With `functions`, which take room, the last line that is named is followed by its function.
    """
    names = []
    for site, via in zip(sites, via_texts(sites, functions), strict=True):
        source = with_function(site.source_frame) if functions and not via else site.source
        node = next((frame.function for frame in site.frames if frame.is_backward), "")
        names.append(" ".join(filter(None, (source, "" if node in source + via else node, via))))
    return names


def with_function(frame: Frame) -> str:
    """As in `mlp.py:42 (forward)`. Python's `<module>` and the like would add nothing."""
    if frame.file and frame.function and not frame.function.startswith("<"):
        return f"{frame} ({frame.function_name})"
    return str(frame)


def via_texts(sites: Sequence[Site], functions: bool = False) -> list[str]:
    """For each site, a short text that sets it apart from the others with the same source.

    It names the fewest innermost frames that do so, Python frames before native ones, as in
    "via linear.py:134 < model.py:20". It is empty where the source is unique, and gives the site's
    id where the frames read alike.
    """
    by_source: dict[str, list[Site]] = defaultdict(list)
    for site in sites:
        by_source[site.source].append(site)
    texts: dict[Site, str] = {}
    for group in by_source.values():
        if len(group) == 1:
            continue
        paths = {site: _path_text(site, path, functions) for site, path in _paths(group).items()}
        uses = Counter(paths.values())
        for site, path in paths.items():
            if not path:
                texts[site] = f"site {site.id}"
            else:
                texts[site] = f"via {path}" if uses[path] == 1 else f"via {path}, site {site.id}"
    return [texts.get(site, "") for site in sites]


def _path_text(site: Site, path: list[Frame], functions: bool) -> str:
    names = []
    for inner, frame in pairwise([Frame(""), *path]):
        name = with_function(frame) if functions and frame == path[-1] else str(frame)
        # Instances of one C++ template share their lines, and differ only in their functions.
        if frame.function and (not frame.file or frame == site.source_frame):
            name = frame.function_name
        elif frame.file and frame.file == inner.file:
            name = name.replace(str(frame), f"line {frame.line}", 1)
        names.append(name)
    return " < ".join(names)


def _paths(sites: list[Site]) -> dict[Site, list[Frame]]:
    """Splits the sites by the first frame that they do not all have, and so on within each part."""
    paths: dict[Site, list[Frame]] = {site: [] for site in sites}
    groups = [sites]
    while groups:
        group = groups.pop()
        common = set(group[0].frames).intersection(*(site.frames for site in group))
        parts: dict[Frame, list[Site]] = defaultdict(list)
        for site in group:
            if rest := [frame for frame in site.frames if frame not in common]:
                frame = min(rest, key=_obscurity)
                paths[site].append(frame)
                parts[frame].append(site)
        groups += parts.values()
    return paths


def _obscurity(frame: Frame) -> tuple[bool, ...]:
    """Python's frames say most, then a backward node, then a formula like mm_mat1_backward."""
    return bool(frame.module), not frame.is_backward, "_backward" not in frame.function
