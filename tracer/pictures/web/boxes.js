// Draws one box. Its text is monospaced, so its size is known before it is drawn.

const PAD = 11;
const ROW = 16;
const TITLE_LIMIT = 36;
const SUBTITLE_LIMIT = 29;
const MODULE_LIMIT = 48;
/** Room for badges beside the arrow that leaves a listed box. */
const LEAST_LISTED = 380;
const CELL_GAP = 12;
const OPENS = "⊞";
/** Wide characters, as of Chinese, take two cells. */
const textWidth = (text, size) => 0.605 * size * text.replace(/[^\0-\u2e7f]/gu, "..").length;

/** Gives each site its `title` and the `caption` of its box. Captions that read alike show ids. */
function captionSites(sites) {
  const uses = new Map();
  for (const site of sites) {
    const [title, subtitle] = site.code
      ? [codeText(site.code, TITLE_LIMIT), site.name]
      : [shorten(site.source, TITLE_LIMIT), site.via];
    site.title = site.name;
    site.caption = [title, shorten(subtitle, SUBTITLE_LIMIT)];
    const key = site.caption.join("\n");
    if (!uses.has(key)) uses.set(key, []);
    uses.get(key).push(site);
  }
  for (const alike of uses.values()) {
    if (alike.length > 1) alike.forEach((site) => (site.caption[1] = `site ${site.id}`));
  }
}

/** A module's `title` is its name. For a part of a module, the part's code or place follows. */
function captionModules(run, tree, siblings) {
  const uses = new Map();
  for (const { site } of siblings) uses.set(site?.code, (uses.get(site?.code) ?? 0) + 1);
  for (const group of siblings) {
    const { name, site, children } = group;
    const isPart = site && tree.named(name) !== group;
    const code = isPart && site.code && uses.get(site.code) === 1 && codeText(site.code, 28);
    const module = name === run.unknownModule ? "unknown module" : name;
    const part = isPart && (code || shorten(site.name, 28));
    group.title = [module, isPart && site.name].filter(Boolean).join(" · ");
    group.caption = [
      [ending(module, MODULE_LIMIT - (part ? 20 : 0)), part].filter(Boolean).join(" · "),
    ];
    captionModules(run, tree, children);
  }
}

/**
 * Gives each box its `rows`, each a left text and any right ones, and its `width` and `height`.
 * Boxes of a kind are equally wide. In a list all are, and only a site takes several rows.
 */
function measureBoxes(run, boxes, paint, listed) {
  const widths = { listed: LEAST_LISTED };
  const widthClass = (box) => (listed ? "listed" : box.kind);
  for (const box of boxes) {
    box.rows = boxRows(run, box, paint, listed);
    box.height = ROW * box.rows.length + (box.kind === "site" ? 14 : 8) + stackDepth(box);
    const needed = box.rows.map(
      ([left, ...right], row) => textWidth(left, row ? 11 : 12) + cellsWidth(right),
    );
    widths[widthClass(box)] = Math.max(widths[widthClass(box)] ?? 0, ...needed);
  }
  for (const box of boxes) box.width = 2 * PAD + widths[widthClass(box)];
}

const cellsWidth = (cells) => cells.reduce((sum, text) => sum + CELL_GAP + textWidth(text, 11), 0);

/** A box of several calls is drawn as a stack of cards. */
const stackDepth = (box) => (box.calls.length > 1 ? 4 : 0);

function boxRows(run, { kind, group, calls }, paint, listed) {
  if (!group) return [[counted(calls.length, `${kind} call`)]];
  const error = (name) => `${name} ${worstText(run, name, calls)}`;
  const errors = run.errors && { local: error("local"), total: error("total") };
  const operation = operationOf(run, calls);
  const number = `#${calls[0]} ${operation}`.trim();
  if (kind === "call") {
    const name = callName(run, calls[0], listed ? TITLE_LIMIT : 22);
    const figure = errors ? errors[paint] : shapeOf(run, calls[0]);
    return listed ? [[`${number} ${name}`, figure]] : [[number, name], [figure]];
  }
  const [title, subtitle] = group.caption;
  const count =
    calls.length > 1 ? `${counted(calls.length, `${operation} call`.trim())} ${OPENS}` : number;
  const share = run.totalTime ? percentText(group.time / run.totalTime) : "";
  if (kind === "module" && listed)
    return [[title, count, errors ? errors[paint] : share.padStart(6)]];
  const figures = errors ? [errors.local, errors.total] : [firstOf(shapesOf(run, group)), share];
  return kind === "module" ? [[title, count], figures] : [[title], [subtitle, count], figures];
}

function callName(run, call, limit) {
  const [label, module] = [run.names.label[run.calls.label[call]], moduleOf(run, call)];
  const { code, name } = siteOf(run, call);
  if (module) return ending(module, limit);
  // Code says more than a long file name, in the same room.
  return code && !label && name.length > 15 ? codeText(code, limit) : shorten(label || name, limit);
}

function drawBox(run, box, index, paint) {
  const { kind, group, calls, rows, width, height } = box;
  const site = group?.site;
  const { fill, dark } = run.errors ? errorColour(worst(run.calls[paint], calls)) : {};
  const face = (attributes) =>
    svg("rect", { width, height: height - stackDepth(box), rx: 8, style: { fill }, ...attributes });
  const top = kind === "site" ? 17 : 16;
  const unprobed = run.wasProbed && group && calls.some((call) => !run.calls.probed[call]);
  const share = kind === "site" && !run.errors && site.time / run.totalTime;
  const about = [
    kind === "call" ? moduleOf(run, calls[0]) : kind === "module" && group.name,
    site?.code,
    site && `${site.source} ${site.via}`,
  ];
  return svg(
    "g",
    {
      class: `box ${kind} ${dark ? "dark" : ""} ${unprobed ? "unprobed" : ""}`,
      transform: `translate(${box.x - width / 2} ${box.y - height / 2})`,
      "data-box": index,
      role: "button",
      "aria-label": rows.flat().join(" "),
    },
    group && svg("title", {}, about.filter(Boolean).join("\n")),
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
    rows.map(([left, ...right], row) => [
      svg("text", { x: PAD, y: top + ROW * row, class: row ? "" : "title" }, left),
      right.map((text, cell) =>
        svg(
          "text",
          {
            x: width - PAD - cellsWidth(right.slice(cell + 1)),
            y: top + ROW * row,
            "text-anchor": "end",
            class: calls.length > 1 && text.endsWith(OPENS) && "opener",
          },
          text,
        ),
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
