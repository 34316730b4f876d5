// The two ways to group calls: by site, and by PyTorch module.
//
// A group has a `kind`, a `name`, its `calls`, a `parent` and `children`, and a `site` if all its
// calls share one. A tree has its `roots`, `leafOf(call)`, and the set of its groups that are `open`.
// An open group shows its children or, if it has none, its calls.

/** A model is first shown at the first level that has this many boxes. */
const FIRST_BOXES = 6;

function siteTree(run) {
  const tree = { kind: "site", open: new Set(), leafOf: (call) => siteOf(run, call) };
  for (const site of run.sites) Object.assign(site, { site, children: [] });
  tree.roots = run.sites.filter((site) => site.calls.length);
  tree.roots.forEach((site) => settle(run, tree, site, null));
  captionSites(tree.roots);
  return tree;
}

/** Its leaves are the calls of one module at one site. Null if no call has a module's name. */
function moduleTree(run) {
  if (run.names.module.every((name) => !name || name === run.unknownModule)) return null;
  const top = { name: "", calls: [], children: [] };
  const groups = new Map([["", top]]);
  const add = (key, parent, members) => {
    groups.set(key, { calls: [], children: [], parent, ...members });
    parent.children.push(groups.get(key));
    return groups.get(key);
  };
  const named = (name) =>
    groups.get(name) ??
    add(name, named(name.slice(0, Math.max(name.lastIndexOf("."), 0))), { name });
  const key = (call) => run.calls.module[call] * run.sites.length + run.calls.site[call];
  for (let call = 0; call < run.count; call++) {
    const name = run.names.module[run.calls.module[call]];
    let group =
      groups.get(key(call)) ?? add(key(call), named(name), { name, site: siteOf(run, call) });
    for (; group; group = group.parent) group.calls.push(call);
  }

  // A module with one child is no level of its own, and its name leads to that child.
  const shortened = (group) => {
    group.children = group.children.map(shortened);
    if (group.children.length !== 1 || group === top) return group;
    groups.set(group.name, group.children[0]);
    return group.children[0];
  };
  const { children } = shortened(top);
  const roots =
    children.length === 1 && children[0].children.length ? children[0].children : children;
  const tree = {
    kind: "module",
    open: new Set(),
    roots,
    leafOf: (call) => groups.get(key(call)),
    named: (name) => (groups.get(name)?.tree ? groups.get(name) : undefined),
  };
  roots.forEach((root) => settle(run, tree, root, null));
  captionModules(run, tree, roots);
  tree.depth = descendants(roots).reduce((most, { level }) => Math.max(most, level), 1);
  for (let level = 2; level <= tree.depth && shownGroups(tree).length < FIRST_BOXES; level++)
    openToLevel(tree, level);
  return tree;
}

/** Gives a group and those within it their places in the tree, and their figures. */
function settle(run, tree, group, parent) {
  Object.assign(group, { kind: tree.kind, tree, parent, level: (parent?.level ?? 0) + 1 });
  group.time = knownSum(run.time, group.calls);
  if (run.errors) group.total = worst(run.calls.total, group.calls);
  for (const child of group.children) settle(run, tree, child, group);
}

const descendants = (groups) => groups.flatMap((group) => [group, ...descendants(group.children)]);

/** The groups that hold this one, outermost first, and then itself. */
const lineage = (group) => (group ? [...lineage(group.parent), group] : []);

/** The groups that hold each call once, given which are open. */
function shownGroups(tree, groups = tree.roots) {
  return groups.flatMap((group) =>
    tree.open.has(group) && group.children.length ? shownGroups(tree, group.children) : [group],
  );
}

function openToLevel(tree, level) {
  const above = (group) => group.level < level && group.children.length;
  tree.open = new Set(descendants(tree.roots).filter(above));
}

/** Most error first, or else most time. */
function byWeight(run, groups) {
  const weight = (group) =>
    Math.min((run.errors ? group.total : group.time) || 0, Number.MAX_VALUE);
  return [...groups].sort((a, b) => weight(b) - weight(a) || a.calls[0] - b.calls[0]);
}
