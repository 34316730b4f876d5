// All that is known of the selected site or call.

const MAX_NEIGHBOURS = 8;

function drawDetails(run, { selection, lit, open }, actions) {
  const panel = byId("details");
  panel.hidden = !selection;
  if (!selection) return;
  const { site, calls } = selection;
  const [call, many] = [selection.call, site.calls.length > 1];
  // A button that is truly disabled would lose the focus.
  const button = (name, text, onclick, off = false) =>
    html("button", { name, onclick, "aria-disabled": off }, text);
  const jump = run.errors?.jumps.find(({ to }) => lit.chosen[to]);
  const place = lowerBound(site.calls, call);
  put(
    panel,
    html(
      "h2",
      {},
      html(
        "span",
        {},
        call === undefined
          ? `Site of ${counted(calls.length, "call")}`
          : [
              `Call ${call}`,
              many && [
                " · ",
                link(`${whole(place + 1)} of ${whole(site.calls.length)} at its site`, () =>
                  actions.selectSite(site),
                ),
              ],
            ],
      ),
      html(
        "span",
        { class: "buttons" },
        many &&
          call !== undefined && [
            button("previous", "‹", () => actions.stepCall(-1), !place),
            button("next", "›", () => actions.stepCall(1), place === site.calls.length - 1),
          ],
        many && button("open", open.has(site.index) ? "Fold" : "Open", () => actions.toggle(site)),
        button("close", "Close", actions.clear),
      ),
    ),
    html("p", { class: "code" }, site.code || site.source),
    html(
      "dl",
      {},
      facts(run, site, calls, lit)
        .filter(Boolean)
        .map(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]),
    ),
    jump && passage(run, jump, actions),
    operandTable(run, calls),
    neighbourTable(run, lit, calls, "Fed by", "target", "source", actions),
    neighbourTable(run, lit, calls, "Feeds", "source", "target", actions),
    stack(run, site),
  );
}

function facts(run, site, calls, lit) {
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
    const { proven, hinted } = tally(levels, levels.keys());
    return (
      counted(proven, "call") +
      (run.complete ? "" : " known") +
      (hinted ? `, and ${whole(hinted)} only by address edges` : "")
    );
  };
  const labels = named("label", run.names.label).filter(Boolean);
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
    ["source", `${site.source} ${site.via} · site ${site.id}`],
    labels.length && ["label", longList(labels, 3)],
    ...(run.errors ? errorFacts(run, calls, named) : []),
    ["m×n×k", longList(calls.length > 1 ? shapesOf(run, site) : [shapeOf(run, calls[0])], 3)],
    [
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
  const [local, native, total, growth] = ["local", "native", "total", "growth"].map((name) =>
    worst(run.calls[name], calls),
  );
  const unknown =
    calls.length > 1 && countWhere(calls, (call) => Number.isNaN(run.calls.total[call]));
  return [
    ["recipe", longList(named("recipe", run.errors.recipes), 3)],
    [
      calls.length > 1 ? "worst error" : "error",
      [
        "total ",
        errorChip(total),
        " local ",
        errorChip(local),
        " native's own ",
        errorChip(native),
        unknown && ` total unknown for ${counted(unknown, "call")}`,
      ],
    ],
    growth >= 2 && [
      "amplified",
      `${numberText(growth, 2)} times the largest error that reaches it`,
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

/** The edges whose `near` end is selected, by the call at their `far` end, or for a site by its site. */
function neighbourTable(run, lit, calls, heading, near, far, actions) {
  const { edges } = run;
  const groups = new Map();
  edges[near].forEach((end, edge) => {
    if (!lit.chosen[end]) return;
    const call = edges[far][edge];
    const key = (calls.length > 1 ? run.calls.site[call] : call) * 4 + edges.evidence[edge];
    if (!groups.has(key)) groups.set(key, { call, edges: [], evidence: edges.evidence[edge] });
    groups.get(key).edges.push(edge);
  });
  const all = [...groups.values()];
  for (const group of all) group.gain = worst(edges.gain, group.edges);
  const hint = (group) => group.evidence === run.evidence.address;
  all.sort((a, b) => hint(a) - hint(b) || (b.gain || 0) - (a.gain || 0));
  const row = (group) => {
    const site = siteOf(run, group.call);
    const copied = group.edges.every((edge) => edges.copied[edge]) ? ", a copy" : "";
    return [
      calls.length > 1
        ? link(site.name, () => actions.selectSite(site))
        : link(`#${group.call} ${site.name}`, () => actions.selectCall(group.call)),
      operandsText(
        run,
        group.edges.reduce((mask, edge) => mask | (1 << edges.operand[edge]), 0),
      ),
      run.names.Evidence[group.evidence] + copied,
      whole(group.edges.length),
      numberText(group.gain),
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
