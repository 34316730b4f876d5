// The list of sites or modules, by time or by error. A search narrows it.

const GROUPS_AT_ONCE = 50;

function drawRanking(run, view, { tree, found, selection }, actions) {
  const panel = byId("ranking");
  panel.hidden = Boolean(selection);
  if (selection) return;
  const groups = view.groups.filter(({ calls }) => !found || calls.some((call) => found[call]));
  const heading = counted(groups.length, tree.kind) + (found ? " found" : "");
  put(panel, groupTable(run, heading, groups, actions, found));
}

function groupTable(run, heading, groups, actions, found) {
  const row = (group) => {
    const { kind, site, calls } = group;
    const matching = found ? countWhere(calls, (call) => found[call]) : calls.length;
    const [name, place] =
      kind === "module"
        ? group.caption
        : site.code
          ? [codeText(site.code, 40), site.name]
          : [site.source, site.via];
    return [
      [link(name, () => actions.selectGroup(group)), place && html("small", {}, place)],
      (matching < calls.length ? `${whole(matching)} of ` : "") + whole(calls.length),
      ...(run.errors
        ? [errorChip(run, "local", calls), errorChip(run, "total", calls)]
        : [durationText(group.time), percentText(group.time / run.totalTime)]),
    ];
  };
  const figures = run.errors ? [">worst local", ">worst total"] : [">time", ">share"];
  return longTable([heading, ">calls", ...figures], groups, GROUPS_AT_ONCE, row);
}
