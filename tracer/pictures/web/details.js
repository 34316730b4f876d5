// All that is known of the selected module, site or call.

const MAX_NEIGHBOURS = 8;

function drawDetails(run, view, { selection, lit }, actions) {
  const panel = byId("details");
  panel.hidden = !selection;
  if (!selection) return;
  const { group, site, calls } = selection;
  const jump = run.errors?.jumps.find(({ to }) => lit.chosen[to]);
  const neighbours = (...side) => neighbourTable(run, view, selection, lit, actions, ...side);
  put(
    panel,
    detailsHeading(selection, actions),
    html(
      "p",
      { class: "code" },
      site ? site.code || site.source : moduleLinks(group.name, actions),
    ),
    html(
      "dl",
      {},
      facts(run, selection, lit, actions)
        .filter(Boolean)
        .map(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]),
    ),
    !site && groupTable(run, "Made of", group.children, actions),
    jump && passage(run, jump, actions),
    site && operandTable(run, calls),
    neighbours("Fed by", "target", "source"),
    neighbours("Feeds", "source", "target"),
    site && stack(run, site),
  );
}

function detailsHeading({ group, site, calls, call }, actions) {
  // A button that is truly disabled would lose the focus.
  const button = (name, text, onclick, off = false) =>
    html("button", { name, onclick, "aria-disabled": off }, text);
  const place = !group && site.calls.length > 1 && lowerBound(site.calls, call) + 1;
  const title = group
    ? `${group.kind === "site" ? "Site" : "Module"} of ${counted(calls.length, "call")}`
    : dotted(
        `Call ${call}`,
        place &&
          link(`${whole(place)} of ${whole(site.calls.length)} at its site`, () =>
            actions.selectGroup(site),
          ),
      );
  const [toOpen, toFold] = [actions.toOpen(), actions.toFold()];
  return html(
    "h2",
    {},
    html("span", {}, title),
    html(
      "span",
      { class: "buttons" },
      place && [
        button("previous", "‹", () => actions.stepCall(-1), place === 1),
        button("next", "›", () => actions.stepCall(1), place === site.calls.length),
      ],
      toOpen && button("open", "Open", () => actions.openGroup(toOpen)),
      toFold && button(toOpen ? "fold" : "open", "Fold", () => actions.foldGroup(toFold)),
      button("close", "Close", actions.clear),
    ),
  );
}

/** A module's name, in which each module that holds it can be selected. */
function moduleLinks(name, actions) {
  return name.split(".").map((part, index, parts) => {
    const group = actions.modules?.named(parts.slice(0, index + 1).join("."));
    return [index > 0 && ".", group ? link(part, () => actions.selectGroup(group)) : part];
  });
}

function facts(run, { group, site, calls }, lit, actions) {
  const column = run.calls;
  const named = (name, names) => distinct(calls, (call) => column[name][call]).map((x) => names[x]);
  const howMany = (test, text) => {
    const count = countWhere(calls, test);
    return count > 0 && (calls.length > 1 ? `${text} (${counted(count, "call")})` : text);
  };
  const scalar = (name) => {
    const parts = (part) => distinct(calls, (call) => column[`${name}_${part}`][call]);
    const [real, imaginary] = [parts("re"), parts("im")];
    const figure = (x) => numberText(x, 5);
    const text = (values) => longList(values.map(figure), 2);
    return [
      `${name} `,
      text(real),
      imaginary.some(Boolean) && [", imaginary part ", text(imaginary)],
    ];
  };
  const reached = (levels) => {
    // A site in a loop depends on itself, which is news. That a module's calls do is not.
    const { proven, hinted } = tally(
      site ? levels : levels.map((x, call) => (lit.chosen[call] ? 0 : x)),
      levels.keys(),
    );
    return (
      counted(proven, "call") +
      (run.complete ? "" : " known") +
      (hinted ? `, and ${whole(hinted)} only by address edges` : "")
    );
  };
  const labels = named("label", run.names.label).filter(Boolean);
  const modules = named("module", run.names.module)
    .filter(Boolean)
    .map((name) => (name === run.unknownModule ? UNKNOWN : name));
  const options = (name, names, text) =>
    named(name, names)
      .filter((value) => value !== names[0])
      .map(text);
  const operation = [
    named("operation", run.names.Operation).join(", "),
    ...options("side", run.names.Side, (side) => `A on the ${side}`),
    ...options("a_fill", run.names.Fill, (fill) => `${fill} triangle of A`),
    ...options("unit_diagonal", [false, true], () => "unit diagonal"),
    ...options("fill", run.names.Fill, (fill) => `${fill} triangle of the output`),
  ].join(" · ");
  const remarks = [
    ...named("state", run.names.State)
      .filter((state) => state !== "done")
      .map((state) => `state ${state}`),
    howMany((call) => column.sink[call], "a sink: no GEMM is known to take all its output"),
    run.wasProbed &&
      howMany((call) => !column.probed[call], "not probed: it may feed more than is shown"),
    run.errors &&
      howMany((call) => column.cut[call], "the chain is cut here: its error is not carried on"),
  ].filter(Boolean);
  const epilogues = named("epilogue", run.names.Epilogue).filter((name) => name !== "none");
  return [
    site &&
      modules.length && [
        "module",
        modules.length > 1 ? longList(modules) : moduleLinks(modules[0], actions),
      ],
    site && ["source", `${site.source} ${site.via} · site ${site.id}`],
    labels.length && ["label", longList(labels, 3)],
    ...(run.errors ? errorFacts(run, calls, named) : []),
    operation !== "gemm" && ["operation", operation],
    ["m×n×k", longList(group ? shapesOf(run, group) : [shapeOf(run, calls[0])], 3)],
    site && [
      "call",
      dotted(
        [
          longList(named("symbol", run.names.symbol)),
          " on ",
          named("backend", run.names.Backend).join(", "),
        ],
        named("row_major", ["column-major", "row-major"]).join(", "),
        scalar("alpha"),
        scalar("beta"),
        ...epilogues,
      ),
    ],
    [run.errors ? "time as traced" : "time", timeText(run, calls)],
    calls.length === 1 &&
      column.start_ns[calls[0]] >= 0 && [
        "started",
        `${durationText(column.start_ns[calls[0]])} after call 0 · ` +
          `process ${column.process[calls[0]]} · thread ${column.thread[calls[0]]}`,
      ],
    ["upstream", reached(lit.up)],
    ["downstream", reached(lit.down)],
    remarks.length && ["note", remarks.join("; ")],
  ];
}

function errorFacts(run, calls, named) {
  const growth = worst(run.calls.growth, calls);
  const unknown =
    calls.length > 1 && countWhere(calls, (call) => Number.isNaN(run.calls.total[call]));
  return [
    ["recipe", longList(named("recipe", run.errors.recipes), 3)],
    [
      calls.length > 1 ? "worst error" : "error",
      [
        "total ",
        errorChip(run, "total", calls),
        " local ",
        errorChip(run, "local", calls),
        " native's own ",
        errorChip(run, "native", calls),
        unknown && ` total unknown for ${counted(unknown, "call")}`,
      ],
    ],
    growth >= 2 && [
      "amplified",
      `${numberText(growth, 2)} times the largest error that reaches ${calls.length > 1 ? "one of its calls" : "it"}`,
    ],
  ];
}

function timeText(run, calls) {
  const time = knownSum(run.time, calls);
  if (Number.isNaN(time)) return UNKNOWN;
  const timed = countWhere(calls, (call) => run.time[call] >= 0);
  return dotted(
    durationText(time),
    run.totalTime && `${percentText(time / run.totalTime)} of GEMM time`,
    timed > 1 && `mean ${durationText(time / timed)}`,
    timed < calls.length && `unknown for ${counted(calls.length - timed, "call")}`,
  );
}

/** The edges whose `near` end is selected, by the call at their `far` end, or by its group. */
function neighbourTable(run, view, { site, calls }, lit, actions, heading, near, far) {
  const { edges } = run;
  const bunches = new Map();
  edges[near].forEach((end, edge) => {
    const call = edges[far][edge];
    if (!lit.chosen[end] || (!site && lit.chosen[call])) return;
    const key = (calls.length > 1 ? view.groupOf[call] : call) * 4 + edges.evidence[edge];
    if (!bunches.has(key)) bunches.set(key, { call, members: [], evidence: edges.evidence[edge] });
    bunches.get(key).members.push(edge);
  });
  const all = [...bunches.values()];
  for (const bunch of all) bunch.gain = worst(edges.gain, bunch.members);
  const hint = ({ evidence }) => evidence === run.evidence.address;
  all.sort((a, b) => hint(a) - hint(b) || (b.gain || 0) - (a.gain || 0));
  const row = ({ call, members, evidence, gain }) => {
    const group = view.groups[view.groupOf[call]];
    const copied = members.every((edge) => edges.copied[edge]) ? ", a copy" : "";
    return [
      calls.length > 1
        ? link(group.title, () => actions.selectGroup(group))
        : link(`#${call} ${moduleOf(run, call) || siteOf(run, call).name}`, () =>
            actions.selectCall(call),
          ),
      operandsText(
        run,
        members.reduce((mask, edge) => mask | (1 << edges.operand[edge]), 0),
      ),
      run.names.Evidence[evidence] + copied,
      whole(members.length),
      numberText(gain),
    ];
  };
  const heads = [heading, "into", "evidence", ">edges", calls.length > 1 ? ">most gain" : ">gain"];
  return all.length > 0 && longTable(heads, all, MAX_NEIGHBOURS, row);
}

/** Innermost first. Runs of native frames are folded, if there are others to read. */
function stack(run, site) {
  const frames = site.stack.map((index) => run.frames[index]);
  const item = (frame) =>
    html(
      "div",
      { class: `frame ${frame.own ? "own" : ""}`, title: frame.path },
      html("span", {}, frame.location),
      ` ${frame.function}`,
      frame.code && html("code", {}, frame.code),
    );
  const runs = [];
  for (const frame of frames) {
    const folds = frame.native && !frame.own;
    if (runs.at(-1)?.folds !== folds) runs.push({ folds, frames: [] });
    runs.at(-1).frames.push(frame);
  }
  return html(
    "div",
    { class: "stack" },
    html("h3", {}, "Stack, innermost first"),
    frames.length
      ? runs.map((each) =>
          each.folds && each.frames.length > 1 && runs.length > 1
            ? html(
                "details",
                {},
                html("summary", {}, counted(each.frames.length, "native frame")),
                each.frames.map(item),
              )
            : each.frames.map(item),
        )
      : UNKNOWN,
  );
}
