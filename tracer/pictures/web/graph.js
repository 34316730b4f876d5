// Draws a view as SVG, and lights it for a selection or a search.

const MAX_LABELS = 16;
const MAX_IMPLIED = 20;
const LOW_GAIN = 0.1;
const WAY_SIGNS = { down: "↓", up: "↑" };

/** Lays a view out in the room given, and returns its bounds. */
function placeView(run, view, room, paint) {
  const few = view.arrows.filter((arrow) => !arrow.implied).length <= MAX_LABELS;
  for (const arrow of view.arrows) {
    // A gain near 1 is the usual case, and would only crowd out the ones that matter.
    const notable = arrow.gain >= 2 || arrow.gain < LOW_GAIN;
    arrow.label =
      operandsText(run, arrow.operands) + (notable ? ` gain ${numberText(arrow.gain, 2)}` : "");
    arrow.hasLabel = !arrow.implied && (few || arrow.gain >= run.highGain);
    arrow.labelWidth = textWidth(arrow.label, 10.5) + 6;
  }
  thinImplied(run, view.arrows);
  const bounds = layOut(view, room, (listed) => measureBoxes(run, view.boxes, paint, listed));
  separateLabels(view.arrows.filter((arrow) => arrow.hasLabel));
  return bounds;
}

/**
 * A residual stream joins each layer to every later one. Where there are many such arrows, all but
 * the shortest from each box are `spare`: they show only while one of their ends is selected.
 */
function thinImplied(run, arrows) {
  const implied = arrows.filter((arrow) => arrow.implied).sort((a, b) => a.span - b.span);
  const sources = new Set();
  for (const arrow of implied.length > MAX_IMPLIED ? implied : []) {
    arrow.spare = sources.has(arrow.from) && !(arrow.gain >= run.highGain);
    sources.add(arrow.from);
  }
}

/** Moves a label up a line if it would cover one that is already placed. */
function separateLabels(arrows) {
  arrows.forEach(({ at, labelWidth }, index) => {
    const covers = (other) =>
      Math.abs(other.at[0] - at[0]) < (other.labelWidth + labelWidth) / 2 &&
      Math.abs(other.at[1] - at[1]) < 14;
    if (arrows.slice(0, index).some(covers)) at[1] -= 15;
  });
}

function drawView(run, view, paint) {
  view.boxes.forEach((box, index) => (box.element = drawBox(run, box, index, paint)));
  view.arrows.forEach((arrow) => (arrow.element = drawArrow(run, arrow)));
  const prominence = ({ implied, hint, gain }) => (gain >= run.highGain) - implied - hint;
  const arrows = [...view.arrows].sort((a, b) => prominence(a) - prominence(b));
  put(
    byId("scene"),
    [...arrows, ...view.boxes].map((each) => each.element),
  );
}

function drawArrow(run, arrow) {
  const { evidence, implied, spare, gain, count, at, labelWidth } = arrow;
  const weight = gain >= run.highGain ? "high" : gain < LOW_GAIN ? "low" : "";
  const most = count > 1 ? "largest " : "";
  const about = [
    `${counted(count, `${evidence} edge`)} into ${operandsText(run, arrow.operands)}`,
    `${gain >= 0 ? most : ""}gain ${numberText(gain)}`,
    implied && "implied by a longer path",
  ];
  return svg(
    "g",
    { class: `arrow ${evidence} ${weight} ${implied ? "implied" : ""} ${spare ? "spare" : ""}` },
    svg("title", {}, about.filter(Boolean).join(", ")),
    svg("path", { class: "target", d: arrow.path }),
    svg("path", { class: "line", d: arrow.path }),
    svg("path", { class: "head", d: arrow.head }),
    svg(
      "g",
      {
        class: !arrow.hasLabel && "on-hover",
        transform: `translate(${at})`,
      },
      svg("rect", { x: -labelWidth / 2, y: -7, width: labelWidth, height: 14, rx: 4 }),
      svg("text", { y: 3.7 }, arrow.label),
    ),
  );
}

/** Marks what is selected, upstream, downstream or found, and dims the rest. */
function lightView(run, view, lit, found) {
  for (const box of view.boxes) {
    const { calls, element } = box;
    const chosen = lit ? countWhere(calls, (call) => lit.chosen[call]) : 0;
    const matches = found && calls.some((call) => found[call]);
    const badges = [];
    let reached = chosen > 0;
    for (const [way, sign] of lit ? Object.entries(WAY_SIGNS) : []) {
      const { proven, hinted } = tally(lit[way], calls);
      const of = (count) => (calls.length > 1 ? ` ${whole(count)} of ${whole(calls.length)}` : "");
      const others = chosen < calls.length;
      element.classList.toggle(way, others && proven > 0);
      if (others && proven && (calls.length > 1 || run.errors))
        badges.push([sign + of(proven), way]);
      else if (others && !proven && hinted) badges.push([`${sign}${of(hinted)}?`, `${way} hinted`]);
      reached ||= proven + hinted > 0;
    }
    if (!lit) element.classList.remove("up", "down");
    for (const { call, flag, kind } of run.errors?.callouts ?? []) {
      if (call !== null && view.boxes[view.boxOf[call]] === box) badges.push([flag, kind]);
    }
    if (run.errors && calls.some((call) => run.calls.cut[call])) badges.push(["cut", "cut"]);
    setBadges(box, badges);
    element.classList.toggle("selected", chosen > 0 && Boolean(box.group));
    element.classList.toggle("found", Boolean(matches));
    element.classList.toggle("dim", lit ? !reached : Boolean(found) && !matches);
  }
  const [up, down] = [lit?.upEdges, lit?.downEdges].map((used) => {
    const arrows = new Set();
    used?.forEach((isUsed, edge) => isUsed && arrows.add(view.arrowOf[edge]));
    return arrows;
  });
  for (const { element, index, from, to } of view.arrows) {
    const onPath = up.has(index) || down.has(index);
    const touches = [from, to].some((box) => view.boxes[box].element.matches(".selected"));
    element.classList.toggle("dim", Boolean(found || lit) && !onPath);
    element.classList.toggle("near", onPath && touches);
  }
}
