"""Names a site by the line of code that sets it apart."""

from collections import Counter
from collections.abc import Sequence

from tracer.trace.model import Frame, Site
from tracer.trace.naming import site_names


def distinguishing_frames(sites: Sequence[Site]) -> list[Frame | None]:
    """Each site's source frame or, if sites share that, the innermost line that only it has."""
    sharing = Counter(site.source for site in sites)
    uses = Counter((site.source, frame) for site in sites for frame in set(site.frames))

    def choose(site: Site) -> Frame | None:
        source = site.source
        if sharing[source] == 1:
            return site.source_frame
        own = [frame for frame in site.frames if frame.file and uses[source, frame] == 1]
        return min(own, key=lambda frame: not frame.own, default=None)

    return [choose(site) for site in sites]


def short_names(sites: Sequence[Site]) -> list[str]:
    """A short name for each site: its distinguishing frame, or else its name in tables.

    Frames that read alike, as two calls on one line of C do, are followed by the site's id.
    """
    named = zip(distinguishing_frames(sites), site_names(sites), strict=True)
    names = [str(frame) if frame else name for frame, name in named]
    uses = Counter(names)
    return [
        name if uses[name] == 1 else f"{name} site {site.id}"
        for name, site in zip(names, sites, strict=True)
    ]
