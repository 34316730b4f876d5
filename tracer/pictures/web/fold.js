// Folds calls into boxes and edges into arrows, within limits that keep the picture readable.

const PAGE_CALLS = 60;
/** Calls beside a folded loop all fan out from its one box, so fewer are readable. */
const PAGE_CALLS_IN_LOOP = 10;
const MAX_GROUPS = 120;
const MAX_ARROWS = 600;

/**
 * The groups that are shown, ranked, and `groupOf` each call as an index into them. `opened` are the
 * calls of those that are open, ascending, and `pageSize` of them at a time have a box each.
 */
function unfold(run, tree) {
  const groups = byWeight(run, shownGroups(tree));
  const groupOf = new Int32Array(run.count);
  groups.forEach(({ calls }, index) => calls.forEach((call) => (groupOf[call] = index)));
  const isOpen = groups.map((group) => tree.open.has(group));
  const opened = [];
  if (isOpen.includes(true)) groupOf.forEach((index, call) => isOpen[index] && opened.push(call));
  const folded = groups.filter((_, index) => !isOpen[index]);
  const inLoop = folded.some(({ calls }) => calls.length > 1);
  const pageSize = inLoop ? PAGE_CALLS_IN_LOOP : PAGE_CALLS;
  return { groups, groupOf, folded, opened, inLoop, pageSize };
}

/**
 * The view of a run: `boxes` in the order of the run, `arrows`, and `notes` on what is left out.
 * `boxOf` and `arrowOf` give the index for each call and edge, or -1.
 */
function fold(run, { tree, first, focus }) {
  const shown = unfold(run, tree);
  const { groups, groupOf, folded, opened, inLoop, pageSize } = shown;
  const kept = folded.length > MAX_GROUPS ? worthDrawing(run, shown, focus) : folded;
  const boxes = [
    ...kept.map((group) => ({ kind: group.kind, group, calls: group.calls })),
    ...opened
      .slice(first, first + pageSize)
      .map((call) => ({ kind: "call", group: groups[groupOf[call]], calls: [call] })),
    { kind: "earlier", calls: opened.slice(0, first) },
    { kind: "later", calls: opened.slice(first + pageSize) },
  ].filter((box) => box.calls.length);
  // In a folded loop, a group's calls stand where the group stood.
  const turn = ({ calls: [call] }) => (inLoop ? groups[groupOf[call]].calls[0] : 0);
  boxes.sort((a, b) => turn(a) - turn(b) || a.calls[0] - b.calls[0]);
  const boxOf = new Int32Array(run.count).fill(-1);
  boxes.forEach((box, index) => box.calls.forEach((call) => (boxOf[call] = index)));

  const { arrows, arrowOf } = bundle(run, boxes, boxOf);
  const notes = [];
  if (kept.length < folded.length) {
    const which =
      focus !== null
        ? `nearest to ${groups[groupOf[focus]].title}`
        : run.errors
          ? "with most error"
          : run.totalTime
            ? "with most time"
            : "that come first";
    notes.push(
      `Only the ${MAX_GROUPS} ${tree.kind}s ${which} are drawn, of ${whole(folded.length)}. ` +
        "Select another in the list to draw it.",
    );
  }
  if (arrows.length > MAX_ARROWS) {
    notes.push(`Only the ${MAX_ARROWS} best-proven arrows are drawn, of ${whole(arrows.length)}.`);
  }
  const ranked = [...arrows].sort(
    (a, b) => a.implied - b.implied || a.hint - b.hint || b.count - a.count || a.span - b.span,
  );
  return { ...shown, boxes, boxOf, arrows: ranked.slice(0, MAX_ARROWS), arrowOf, notes };
}

/** The groups that callouts name, then those nearest to the call `focus` by edges, then by rank. */
function worthDrawing(run, { groups, groupOf, folded }, focus) {
  const pointed = (run.errors?.callouts ?? []).filter((callout) => callout.call !== null);
  const found = new Set(focus === null ? [] : [groupOf[focus]]);
  if (found.size) {
    const { source, target } = run.edges;
    const neighbours = groups.map(() => new Set());
    source.forEach((call, edge) => {
      const [a, b] = [groupOf[call], groupOf[target[edge]]];
      neighbours[a].add(b);
      neighbours[b].add(a);
    });
    for (const index of found) neighbours[index].forEach((other) => found.add(other));
  }
  const eligible = new Set(folded);
  const first = [...pointed.map(({ call }) => groupOf[call]), ...found].map((i) => groups[i]);
  return [...new Set([...first, ...folded])].filter((x) => eligible.has(x)).slice(0, MAX_GROUPS);
}

/** An arrow for the edges of each evidence between two boxes. Its gain is their largest. */
function bundle(run, boxes, boxOf) {
  const { source, target, operand, evidence, gain, implied } = run.edges;
  const arrowOf = new Int32Array(source.length).fill(-1);
  const found = new Map();
  for (let edge = 0; edge < source.length; edge++) {
    const from = boxOf[source[edge]];
    const to = boxOf[target[edge]];
    // A site may feed itself in a loop. Edges within any other box say nothing.
    if (from < 0 || to < 0 || (from === to && !boxes[from].group?.site)) continue;
    const key = (from * boxes.length + to) * run.names.Evidence.length + evidence[edge];
    let arrow = found.get(key);
    if (!arrow) {
      arrow = {
        index: found.size,
        from,
        to,
        span: Math.abs(to - from),
        count: 0,
        operands: 0,
        gain: NaN,
        evidence: run.names.Evidence[evidence[edge]],
        implied: true,
        hint: evidence[edge] === run.evidence.address,
      };
      found.set(key, arrow);
    }
    arrow.count++;
    arrow.operands |= 1 << operand[edge];
    arrow.implied &&= implied[edge] === 1;
    if (gain[edge] >= 0 && !(gain[edge] <= arrow.gain)) arrow.gain = gain[edge];
    arrowOf[edge] = arrow.index;
  }
  return { arrows: [...found.values()], arrowOf };
}

function operandsText(run, mask) {
  return run.names.Input.filter((_, i) => (mask >> i) & 1)
    .join(",")
    .toUpperCase();
}
