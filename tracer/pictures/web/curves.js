// The shapes of arrows, flowing down the page. A curve is a start and then Bézier triples.

const HEAD = 7;

/** For each routed arrow, a curve that runs straight through rows and bends only between them. */
function curvesThrough(places, routes) {
  const halfRow = (y) =>
    Math.max(
      4,
      ...places.filter((place) => Math.abs(place.y - y) < 1).map(({ height }) => height / 2),
    );
  const sides = places.map(() => ({ "-1": [], 1: [] }));
  const paths = [...routes].map(([arrow, route]) => {
    const [from, to] = [places[arrow.from], places[arrow.to]];
    const down = Math.sign(to.y - from.y);
    // dagre's points alternate between the gaps and the rows that are crossed.
    const rows = route.points.slice(1, -1).filter((_, i) => i % 2);
    if (down < 0) rows.reverse();
    const start = { y: from.y + (down * from.height) / 2, towards: (rows[0] ?? to).x };
    const end = { y: to.y - down * (to.height / 2 + HEAD), towards: (rows.at(-1) ?? from).x };
    sides[arrow.from][down].push(start);
    sides[arrow.to][-down].push(end);
    const crossings = rows.flatMap(({ x, y }) =>
      [-1, 1].map((edge) => ({ x, y: y + edge * down * halfRow(y) })),
    );
    return [arrow, [start, ...crossings, end]];
  });
  places.forEach((place, box) =>
    Object.values(sides[box]).forEach((ports) => spread(place, ports)),
  );

  return new Map(
    paths.map(([arrow, points]) => {
      const curve = [[points[0].x, points[0].y]];
      for (let i = 1; i < points.length; i++) {
        const [a, b] = [points[i - 1], points[i]];
        curve.push([a.x, (a.y + b.y) / 2], [b.x, (a.y + b.y) / 2], [b.x, b.y]);
      }
      const [a, b] = points.slice(points.length / 2 - 1);
      return [arrow, { curve, at: [(a.x + b.x) / 2, (a.y + b.y) / 2] }];
    }),
  );
}

/** Sets each port's `x` on a box's side: in order, apart, and as near to where it leads as can be. */
function spread(box, ports) {
  const limit = Math.max(box.width / 2 - 14, 6);
  const gap = Math.min(box.width / 3, (2 * limit) / ports.length);
  ports.sort((a, b) => a.towards - b.towards);
  const wanted = ports.map(({ towards }) => clamp((towards - box.x) / 2, -limit, limit));
  const [right, left] = [[...wanted], [...wanted]];
  for (let i = 1, j = ports.length - 2; j >= 0; i++, j--) {
    right[i] = Math.max(right[i], right[i - 1] + gap);
    left[j] = Math.min(left[j], left[j + 1] - gap);
  }
  ports.forEach((port, i) => {
    const [least, most] = [i * gap - limit, limit - (ports.length - 1 - i) * gap];
    port.x = box.x + clamp((left[i] + right[i]) / 2, least, most);
  });
}

/** An arc beside the boxes: on the right going forward, and on the left going back. */
function arc(from, to, arrow) {
  const side = arrow.to >= arrow.from ? 1 : -1;
  const loop = from === to ? Math.min(13, from.height / 3) : 0;
  // Longer arcs attach nearer the middle, so that they enclose shorter ones without crossing.
  const shift = loop || side * Math.min(from.height / 3, to.height / 3, 4 + 24 / arrow.span);
  const start = [from.x + (side * from.width) / 2, from.y + shift];
  const end = [to.x + side * (to.width / 2 + HEAD), to.y - shift];
  const stagger = { exact: 0, probed: 1, address: 2 }[arrow.evidence] * (loop ? 10 : 4);
  const bulge = 18 + stagger + Math.min(150, Math.abs(to.y - from.y) * 0.16);
  const x = side * (Math.max(side * start[0], side * end[0]) + bulge);
  const at = [(start[0] + end[0]) / 8 + 0.75 * x, (start[1] + end[1]) / 2];
  return { curve: [start, [x, start[1]], [x, end[1]], end], at, side };
}

/** A triangle whose base is at the end of a curve. */
function arrowHead([x0, y0], [x, y]) {
  const length = Math.hypot(x - x0, y - y0) || 1;
  const [dx, dy] = [(x - x0) / length, (y - y0) / length];
  return `M${x + HEAD * dx},${y + HEAD * dy}L${x - 4 * dy},${y + 4 * dx}L${x + 4 * dy},${y - 4 * dx}Z`;
}
