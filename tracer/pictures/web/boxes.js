// Draws one box. Its text is monospaced, so its size is known before it is drawn.

const PAD = 11;
const ROW = 16;
const TITLE_LIMIT = 36;
const SUBTITLE_LIMIT = 29;
/** Wide characters, as of Chinese, take two cells. */
const textWidth = (text, size) => 0.605 * size * text.replace(/[^\0-\u2e7f]/gu, "..").length;

/** Gives each site the `caption` of its box. Where shortening makes two alike, they show their ids. */
function captionSites(sites) {
  const uses = new Map();
  for (const site of sites) {
    const [title, subtitle] = site.code
      ? [codeText(site.code, TITLE_LIMIT), site.name]
      : [shorten(site.source, TITLE_LIMIT), site.via];
    site.caption = [title, shorten(subtitle, SUBTITLE_LIMIT)];
    const key = site.caption.join("\n");
    if (!uses.has(key)) uses.set(key, []);
    uses.get(key).push(site);
  }
  for (const alike of uses.values()) {
    if (alike.length > 1) alike.forEach((site) => (site.caption[1] = `site ${site.id}`));
  }
}

/**
 * Gives each box its `rows`, each a left and a right text, and its `width` and `height`.
 * Boxes of a kind are equally wide. In a list all are, and a call takes one row.
 */
function measureBoxes(run, boxes, paint, listed) {
  const widths = {};
  const widthClass = (box) => (listed ? "listed" : box.kind);
  for (const box of boxes) {
    box.rows = boxRows(run, box, paint, listed);
    box.height = ROW * box.rows.length + (box.kind === "site" ? 14 : 8) + stackDepth(box);
    const needed = box.rows.map(
      ([left, right], row) =>
        textWidth(left, row ? 11 : 12) + (right ? 10 + textWidth(right, 11) : 0),
    );
    widths[widthClass(box)] = Math.max(widths[widthClass(box)] ?? 0, ...needed);
  }
  for (const box of boxes) box.width = 2 * PAD + widths[widthClass(box)];
}

/** A box of several calls is drawn as a stack of cards. */
const stackDepth = (box) => (box.calls.length > 1 ? 4 : 0);

function boxRows(run, { kind, site, calls }, paint, listed) {
  if (!site) return [[`${whole(calls.length)} ${kind} ${calls.length > 1 ? "calls" : "call"}`, ""]];
  const error = (name) => `${name} ${errorText(worst(run.calls[name], calls))}`;
  const errors = run.errors && { local: error("local"), total: error("total") };
  if (kind === "call") {
    const label = run.names.label[run.calls.label[calls[0]]];
    // Code says more than a long file name, in the same room.
    const quoted = site.code && site.name.length > 15;
    const limit = listed ? TITLE_LIMIT : 22;
    const name = quoted && !label ? codeText(site.code, limit) : shorten(label || site.name, limit);
    const figure = errors ? errors[paint] : shapeOf(run, calls[0]);
    if (listed) return [[`#${calls[0]} ${name}`, figure]];
    return [
      [`#${calls[0]}`, name],
      [figure, ""],
    ];
  }
  const [title, subtitle] = site.caption;
  const share = run.totalTime ? percentText(site.time / run.totalTime) : "";
  return [
    [title, ""],
    [subtitle, calls.length > 1 ? `${counted(calls.length, "call")} ⊞` : `#${calls[0]}`],
    errors ? [errors.local, errors.total] : [firstOf(shapesOf(run, site)), share],
  ];
}

function drawBox(run, box, index, paint) {
  const { kind, site, calls, rows, width, height } = box;
  const { fill, dark } = run.errors ? errorColour(worst(run.calls[paint], calls)) : {};
  const face = (attributes) =>
    svg("rect", { width, height: height - stackDepth(box), rx: 8, style: { fill }, ...attributes });
  const top = kind === "site" ? 17 : 16;
  const unprobed = run.wasProbed && site && calls.some((call) => !run.calls.probed[call]);
  const share = kind === "site" && !run.errors && site.time / run.totalTime;
  return svg(
    "g",
    {
      class: `box ${kind} ${dark ? "dark" : ""} ${unprobed ? "unprobed" : ""}`,
      transform: `translate(${box.x - width / 2} ${box.y - height / 2})`,
      "data-box": index,
      role: "button",
      "aria-label": rows.flat().join(" "),
    },
    site && svg("title", {}, [site.code, `${site.source} ${site.via}`].join("\n").trim()),
    calls.length > 1 && face({ class: "behind", x: 6, y: 4, width: width - 12 }),
    face({ class: "face" }),
    share > 0 &&
      svg("rect", {
        class: "share",
        x: PAD,
        y: height - stackDepth(box) - 7,
        height: 3,
        rx: 1.5,
        width: Math.max(3, (width - 2 * PAD) * share),
      }),
    rows.map(([left, right], row) => [
      svg("text", { x: PAD, y: top + ROW * row, class: row ? "" : "title" }, left),
      svg(
        "text",
        {
          x: width - PAD,
          y: top + ROW * row,
          "text-anchor": "end",
          class: kind === "site" && row === 1 && calls.length > 1 && "opener",
        },
        right,
      ),
    ]),
    svg("g", { class: "badges" }),
  );
}

/** Pins short texts, each with a class, under a box from its right, clear of arrowheads. */
function setBadges(box, badges) {
  let right = box.width + 12;
  put(
    box.element.lastChild,
    badges.map(([text, kind]) => {
      const width = textWidth(text, 10.5) + 12;
      right -= width + 3;
      return svg(
        "g",
        { class: `badge ${kind}`, transform: `translate(${right + 3} ${box.height - 4})` },
        svg("rect", { width, height: 16, rx: 8 }),
        svg("text", { x: 6, y: 11.7 }, text),
      );
    }),
  );
}
