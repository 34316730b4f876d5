"""A site that a plan remembers well enough to find it after an edit."""

from typing import Self


class SavedSite(str):
    """A site's id, which is all that is compared or printed, with the plan's record of the site."""

    __slots__ = ("fingerprint", "key", "share", "source")

    fingerprint: str
    """As `Site.fingerprint`."""
    source: str
    share: float
    """Of the recorded run's GEMM time."""
    key: str
    """The part of the fingerprint that selects in place of the id, or "" if none will do. The id
    still selects a site that has no fingerprint."""

    def __new__(
        cls, site_id: str, fingerprint: str = "", source: str = "", share: float = 0, key: str = ""
    ) -> Self:
        site = super().__new__(cls, site_id)
        site.fingerprint, site.source, site.share, site.key = fingerprint, source, share, key
        return site
