// The list of sites, by time or by error. A search narrows it.

const SITES_AT_ONCE = 50;

function drawSites(run, { found, selection }, actions) {
  const panel = byId("sites");
  panel.hidden = Boolean(selection);
  if (selection) return;
  const matching = (site) =>
    found ? countWhere(site.calls, (call) => found[call]) : site.calls.length;
  const sites = run.ranked.filter(matching);
  const figures = (site) =>
    run.errors
      ? [errorChip(worst(run.calls.local, site.calls)), errorChip(site.total)]
      : [durationText(site.time), percentText(site.time / run.totalTime)];
  const row = (site) => [
    [
      link(site.code ? codeText(site.code, 40) : site.source, () => actions.selectSite(site)),
      html("small", {}, site.code ? site.name : site.via),
    ],
    (matching(site) < site.calls.length ? `${whole(matching(site))} of ` : "") +
      whole(site.calls.length),
    ...figures(site),
  ];
  const heads = [
    counted(sites.length, "site") + (found ? " found" : ""),
    ">calls",
    ...(run.errors ? [">worst local", ">worst total"] : [">time", ">share"]),
  ];
  put(panel, longTable(heads, sites, SITES_AT_ONCE, row));
}
