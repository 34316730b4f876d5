"""A plan's `sites`: the fingerprints by which it finds its calls after an edit."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from yaml import Node

from passes.plan import Plan, Rule
from tracer.selector.saved_site import SavedSite
from tracer.support import yaml_nodes
from tracer.support.text import printable
from tracer.trace.model import FINGERPRINT, UNKNOWN_MODULE, names_callable
from tracer.trace.naming import site_names
from tracer.trace.reader import Trace

_KEYS = ("id", "fingerprint", "share", "source")


def with_sites_of(plan: Plan, trace: Trace, also: Iterable[str] = ()) -> Plan:
    """The plan, with a record of the trace's sites that it names and of those that read alike.

    `also` are sites that were left native on purpose, which a later `tune` need not try again.
    """
    named = {*also, *(site for rule in plan.rules for site in rule.where.site)}
    prints = {site.id: site.fingerprint for site in trace.sites}
    if names_callable(trace.run.command.argv):
        prints |= _of_callable(plan, trace)
    texts = {_parts(prints[site])[0] for site in named & prints.keys()} - {""}
    if not texts:
        return plan
    times = np.bincount(
        trace.calls["site"], trace.calls["duration_ns"].clip(min=0), len(trace.sites)
    )
    shares = (times / max(1, times.sum())).tolist()
    sites = (
        SavedSite(site.id, prints[site.id], name, float(f"{share:.3g}"))
        for site, name, share in zip(trace.sites, site_names(trace.sites), shares, strict=True)
        if _parts(prints[site.id])[0] in texts
    )
    return with_sites(plan, sites)


def _of_callable(plan: Plan, trace: Trace) -> dict[str, str]:
    """Fingerprints by which a callable's sites are found as the inner parts of a program's stacks.

    The program need not have the callable, so its own frame is left out, if the rest says enough:
    it has code of the user's or a PyTorch module, or it is all that the callable does. The frame
    stays where the rest would also select a site that has other rules.
    """
    sites = {site.id: site for site in trace.sites if site.inner}
    python = {key: [x for x in site.frames if not x.module] for key, site in sites.items()}
    is_wrapper = len({frames[-1] for frames in python.values()}) == 1
    has_name = np.array([name not in ("", UNKNOWN_MODULE) for name in trace.modules], bool)
    rows = np.unique(trace.calls["site"][has_name[trace.calls["module"]]])
    in_modules = {trace.sites[row].id for row in rows}
    short = {key: site.inner[-2] for key, site in sites.items() if site.inner[1:]}
    short = {key: each for key, each in short.items() if python[key][-1].own}
    unsafe = {_parts(each)[0] for x in trace.sites for each in x.inner if each != short.get(x.id)}
    rules_at, treatments = _rules_at(plan), defaultdict(set)
    for key, each in short.items():
        treatments[each].add(rules_at[key])
        says_enough = is_wrapper or key in in_modules or any(x.own for x in python[key][:-1])
        if len(treatments[each]) > 1 or not says_enough:
            unsafe.add(_parts(each)[0])
    safe = {key: each for key, each in short.items() if _parts(each)[0] not in unsafe}
    return {key: site.inner[-1] for key, site in sites.items()} | safe


def _rules_at(plan: Plan) -> dict[str, tuple[Rule, ...]]:
    """By a site's id, the rules that name it, without their sites."""
    found: dict[str, tuple[Rule, ...]] = defaultdict(tuple)
    for rule in plan.rules:
        rest = replace(rule, where=replace(rule.where, site=()))
        for site_id in rule.where.site:
            found[site_id] += (rest,)
    return found


def with_sites(plan: Plan, sites: Iterable[SavedSite]) -> Plan:
    """The plan, with each of these sites selected by the most lasting key that is safe for it.

    Sites that read alike could trade places unnoticed. That is harmless if they have the same
    rules. Otherwise they need their exact fingerprints, or if even those are equal, their ids.
    """
    sites, rules_at = list(sites), _rules_at(plan)
    treatments: dict[str, set[object]] = defaultdict(set)
    for site in sites:
        for part in _parts(site.fingerprint):
            treatments[part].add(rules_at[site])

    def keyed(site: SavedSite) -> SavedSite:
        text, copy, exact = _parts(site.fingerprint)
        key = copy if len(treatments[text]) == 1 else exact if len(treatments[exact]) == 1 else ""
        return SavedSite(site, site.fingerprint, site.source, site.share, key)

    saved: dict[str, SavedSite] = {site: keyed(site) for site in sites}
    rules = (
        replace(x, where=replace(x.where, site=tuple(saved.get(i, i) for i in x.where.site)))
        for x in plan.rules
    )
    return replace(plan, rules=tuple(rules), sites=tuple(saved.values()))


def read_sites(node: Node) -> list[SavedSite]:
    sites: dict[str, SavedSite] = {}
    for entry in yaml_nodes.items(node):
        if (site := _read_site(entry)) in sites:
            raise yaml_nodes.error(entry, f"the site {site} is listed twice")
        sites[site] = site
    return list(sites.values())


def _read_site(node: Node) -> SavedSite:
    given = yaml_nodes.mapping(node, "key of a site", _KEYS)
    advice = "`replay -o` and `replay tune` write these lines: make the plan again"
    if missing := [key for key in _KEYS if key not in given]:
        raise yaml_nodes.error(node, f"this site has no {missing[0]}. {advice}")
    site_id, fingerprint, written, source = (yaml_nodes.text(given[key], key) for key in _KEYS)
    try:
        share = float(written)
    except ValueError:
        share = math.nan
    for key, is_valid in (
        ("id", re.fullmatch("[0-9a-f]{12}", site_id)),
        ("fingerprint", FINGERPRINT.fullmatch(fingerprint)),
        ("share", 0 <= share <= 1),
    ):
        if not is_valid:
            raise yaml_nodes.error(given[key], f"this site's {key} is malformed. {advice}")
    return SavedSite(site_id, fingerprint, printable(source), share)


def _parts(fingerprint: str) -> list[str]:
    return fingerprint.split("-")
