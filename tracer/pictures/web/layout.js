// Places boxes. dagre lays out each connected part in layers, and the parts are then shelved.
// All is worked out flowing down the page, and turned at the end if it fits better across.
// Where layers would leave few boxes in sight, the boxes are listed in order, with arcs beside them.

const GAP = 18;
const LIST_GAP = 20;
/** dagre's time grows with the rows that arrows cross. Past this many, arrows are plain arcs. */
const MAX_CROSSINGS = 900;
/** Layers that branch say more than a list, so they are kept while this share of them is in sight. */
const ENOUGH_IN_SIGHT = 0.6;

/**
 * Gives boxes `x` and `y` (their centres), and arrows `path`, `head` and `at`. Returns bounds.
 * `measure(listed)` sizes the boxes for a list or for layers, and `view.listed` says which it is.
 */
function layOut(view, room, measure) {
  const { boxes, arrows } = view;
  const inSight = ({ width, height }) =>
    Math.min(room.width / width / READABLE, 1) * Math.min(room.height / height / READABLE, 1);
  measure(true);
  const list = inList(boxes, arrows);
  measure(false);
  const layers = inLayers(boxes, arrows, room);
  const branches = new Set(layers.places.map(({ y }) => y)).size < boxes.length;
  // Unconnected boxes are shelved so densely that a list would only be longer.
  view.listed = inSight(layers) < Math.min(branches ? ENOUGH_IN_SIGHT : 1, 2 * inSight(list));
  // A framework's allocator reuses memory, so hints would set a model's layers side by side.
  view.listed ||= boxes.some(({ kind }) => kind === "module") && arrows.some(({ hint }) => hint);
  measure(view.listed);
  const plan = view.listed ? list : layers;
  const { places, routes, turn } = plan;
  const bounds = { left: 0, top: 0, right: plan.width, bottom: plan.height };
  boxes.forEach((box, index) => ([box.x, box.y] = turn([places[index].x, places[index].y])));
  const curves = curvesThrough(places, routes);
  for (const arrow of arrows) {
    const {
      curve,
      at,
      side = view.listed ? 1 : 0,
    } = curves.get(arrow) ?? arc(places[arrow.from], places[arrow.to], arrow);
    const [start, ...rest] = curve.map(turn);
    arrow.path = `M${start}C${rest.join(" ")}`;
    arrow.head = arrowHead(...rest.slice(-2));
    const [x, y] = (arrow.at = turn(at));
    const half = arrow.hasLabel ? arrow.labelWidth / 2 : 4;
    // An arc may hug its boxes, so its label stands outside it.
    if (side && arrow.hasLabel)
      arrow.at = plan.across ? [x, y + side * 9] : [x + side * (half + 3), y];
    Object.assign(bounds, {
      left: Math.min(bounds.left, arrow.at[0] - half),
      right: Math.max(bounds.right, arrow.at[0] + half),
      top: Math.min(bounds.top, arrow.at[1] - 8),
      bottom: Math.max(bounds.bottom, arrow.at[1] + 8),
    });
  }
  return bounds;
}

function inList(boxes, arrows) {
  let bottom = -LIST_GAP;
  const places = boxes.map(({ width, height }) => {
    bottom += LIST_GAP + height;
    return { x: width / 2, y: bottom - height / 2, width, height };
  });
  const straight = arrows.filter(({ from, to }) => to === from + 1);
  const routes = new Map(straight.map((arrow) => [arrow, { points: [] }]));
  return { places, routes, turn: (point) => point, width: boxes[0]?.width, height: bottom };
}

function inLayers(boxes, arrows, room) {
  const routed = worthRouting(boxes, arrows);
  const scale = ({ width, height }) => Math.min(room.width / width, room.height / height);
  const down = arrange(boxes, routed, room, false);
  if (scale(down) >= READABLE || down.width / room.width <= down.height / room.height) return down;
  const across = arrange(boxes, routed, room, true);
  return scale(across) > 1.15 * scale(down) ? across : down;
}

/** The arrows that shape the layout: not loops or implied ones, and the shortest first. */
function worthRouting(boxes, arrows) {
  const ends = ({ from, to }) => [Math.min(from, to), Math.max(from, to)];
  const shaping = arrows.filter((arrow) => arrow.span && !arrow.implied);
  const rows = boxes.map(() => 0);
  for (const [upper, lower] of shaping.map(ends).sort((a, b) => a[1] - b[1])) {
    rows[lower] = Math.max(rows[lower], rows[upper] + 1);
  }
  const length = ({ from, to }) => Math.abs(rows[to] - rows[from]);
  let crossings = 0;
  return shaping
    .sort((a, b) => length(a) - length(b))
    .filter((arrow) => (crossings += length(arrow)) <= MAX_CROSSINGS)
    .sort((a, b) => a.from - b.from || a.to - b.to);
}

function arrange(boxes, arrows, room, across) {
  const turn = ([x, y]) => (across ? [y, x] : [x, y]);
  const sized = (...size) => {
    const [width, height] = turn(size);
    return { width, height };
  };
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  const places = boxes.map((box) => sized(box.width, box.height));
  places.forEach((place, index) => graph.setNode(`${index}`, place));
  const routes = new Map();
  for (const arrow of arrows) {
    const { from, to } = arrow;
    routes.set(arrow, { weight: from < to && !arrow.hint ? 4 : 1 });
    graph.setEdge(
      `${Math.min(from, to)}`,
      `${Math.max(from, to)}`,
      routes.get(arrow),
      `${arrow.index}`,
    );
  }

  const parts = dagre.graphlib.alg.components(graph).map((members) => {
    const inside = new Set(members);
    const part = graph.filterNodes((node) => inside.has(node));
    const ranksep = across ? 56 : 38;
    part.setGraph({ nodesep: GAP, edgesep: 10, ranksep });
    if (members.length > 1) dagre.layout(part);
    else {
      const place = part.node(members[0]);
      part.setGraph({ ...place });
      Object.assign(place, { x: place.width / 2, y: place.height / 2 });
    }
    straightenIfSingleFile(part, members, routes);
    const points = [
      ...members.map((node) => part.node(node)),
      ...part.edges().flatMap((edge) => part.edge(edge).points),
    ];
    mirrorIfBackwards(part, members, points);
    return { ...part.graph(), points, alone: members.length === 1 };
  });
  const shelved = shelve(
    parts.sort((a, b) => a.alone - b.alone),
    sized(room.width, room.height),
  );
  // Room that is left along the flow goes to the arrows, which then slant less.
  const inFlow = sized(room.width, room.height);
  const spare = inFlow.height / Math.min(inFlow.width / shelved.width, MAX_FIT) / shelved.height;
  const stretch = clamp(spare, 1, across ? 1.25 : 1.8);
  for (const part of parts) part.points.forEach((point) => (point.y *= stretch));
  return { places, routes, turn, across, ...sized(shelved.width, shelved.height * stretch) };
}

/** Moves the parts into rows, so that the whole has about the room's shape. Returns its size. */
function shelve(parts, room) {
  const gap = 2.5 * GAP;
  const area = parts.reduce((sum, part) => sum + (part.width + gap) * (part.height + gap), 0);
  const limit = Math.max(room.width, Math.sqrt((area * room.width) / room.height));
  let [x, y, width, height] = [0, 0, 1, 1];
  for (const part of parts) {
    if (x && x + part.width > Math.max(limit, width)) [x, y] = [0, height + gap];
    for (const point of part.points) Object.assign(point, { x: point.x + x, y: point.y + y });
    width = Math.max(width, x + part.width);
    height = Math.max(height, y + part.height);
    x += part.width + gap;
  }
  return { width, height };
}

/** A part with one box in each row reads best as a straight line, with arcs that skip and return. */
function straightenIfSingleFile(part, members, routes) {
  const places = members.map((node) => part.node(node));
  if (places.length < 3 || new Set(places.map(({ y }) => y)).size < places.length) return;
  const inside = new Set(part.edges().map((edge) => part.edge(edge)));
  let margin = 0;
  for (const [arrow, route] of routes) {
    if (inside.has(route) && (route.points.length > 3 || arrow.from > arrow.to)) {
      routes.delete(arrow);
      margin = 60;
    }
  }
  part.graph().width = Math.max(...places.map(({ width }) => width)) + 2 * margin;
  places.forEach((place) => (place.x = part.graph().width / 2));
}

/** Of a layout and its mirror image, keeps the one whose rows read more in the order of the run. */
function mirrorIfBackwards(part, members, points) {
  const lastInRow = new Map();
  let order = 0;
  for (const place of members.sort((a, b) => a - b).map((node) => part.node(node))) {
    order += Math.sign(place.x - (lastInRow.get(place.y) ?? place.x));
    lastInRow.set(place.y, place.x);
  }
  if (order < 0) points.forEach((point) => (point.x = part.graph().width - point.x));
}
