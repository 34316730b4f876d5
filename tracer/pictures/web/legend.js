// Says what each mark in the present picture means, and what the picture leaves out.

function drawLegend(run, view, { lit, paint }) {
  const { arrows, boxes } = view;
  const entry = (sample, term, meaning, more) =>
    html(
      "span",
      { class: "entry", title: more },
      sample,
      html("span", {}, html("b", {}, term), meaning && ` ${meaning}`),
    );
  const sample = (...parts) => svg("svg", { width: 28, height: 14 }, parts);
  const arrow = (kind) =>
    sample(
      svg(
        "g",
        { class: `arrow ${kind}` },
        svg("path", { class: "line", d: "M0 7H21" }),
        svg("path", { class: "head", d: "M28 7l-7 -4v8z" }),
      ),
    );
  const box = (kind, fill) =>
    sample(
      svg(
        "g",
        { class: `box ${kind}` },
        svg("rect", { class: "face", x: 2, y: 1.5, width: 24, height: 11, rx: 3, style: { fill } }),
      ),
    );
  const has = (evidence) => arrows.some((each) => each.evidence === evidence);
  const painted = (test) =>
    run.errors && boxes.some(({ calls }) => test(worst(run.calls[paint], calls)));
  const firm = has("probed") ? "probed" : "exact";

  put(
    byId("legend"),
    run.errors && errorScale(`worst ${paint} error`),
    painted(Number.isNaN) && entry(box("", errorColour(NaN).fill), UNKNOWN),
    painted((error) => error === Infinity) &&
      entry(box("", errorColour(Infinity).fill), "NaN or Inf"),
    has("exact") &&
      entry(
        arrow("exact"),
        "exact",
        "the same bits",
        "The operand, or a part of it, is bit for bit what that call wrote.",
      ),
    has("probed") &&
      entry(
        arrow("probed"),
        "probed",
        "proven by a re-run",
        "Changing that call's output alone changed this operand.",
      ),
    has("address") && entry(arrow("address"), "address", "same memory: a hint, often wrong"),
    arrows.some((each) => each.implied) &&
      entry(
        arrow("probed implied"),
        "implied",
        "also follows from a longer path" +
          (arrows.some((each) => each.spare) ? "; select a box to see all of its own" : ""),
      ),
    arrows.some((each) => each.gain >= run.highGain) &&
      entry(arrow(`${firm} high`), `gain ≥ ${run.highGain}`),
    arrows.some((each) => each.gain < LOW_GAIN && !each.implied) &&
      entry(arrow(`${firm} low`), `gain < ${LOW_GAIN}`),
    arrows.some((each) => each.gain >= 0) &&
      entry(
        null,
        "gain",
        "the most that a relative change grew on the way",
        "The operand's relative change over the output's. An arrow has the largest of its edges'.",
      ),
    arrows.some((each) => each.from >= each.to) && entry(null, "↺", "arrows back feed later calls"),
    boxes.some(({ element }) => element.matches(".unprobed")) &&
      entry(box("unprobed"), "not probed", "it may feed more than is shown"),
    run.errors &&
      run.calls.cut.includes(1) &&
      entry(null, "cut", "its error is not carried further"),
    !run.errors &&
      run.totalTime > 0 &&
      boxes.some(({ kind }) => kind === "site") &&
      entry(
        sample(svg("rect", { class: "share", x: 2, y: 6, width: 24, height: 3, rx: 1.5 })),
        "share of GEMM time",
      ),
    lit && [
      entry(box("up"), "↑ upstream"),
      entry(
        box("down"),
        "↓ downstream",
        `followed call by call${run.complete ? "" : ", as far as edges are known"}`,
      ),
      run.edges.evidence.includes(run.evidence.address) &&
        entry(null, "?", "only by address edges"),
    ],
    view.notes.map((note) => html("span", { class: "left-out" }, note)),
  );
}

function errorScale(name) {
  const [low, high] = ERROR_DECADES;
  const steps = Array.from({ length: high - low + 1 }, (_, i) => {
    const { fill, dark } = errorColour(10 ** (low + i));
    return html(
      "span",
      { class: dark && "dark", style: { background: fill } },
      low + i ? `1e${low + i}` : "1",
    );
  });
  return html(
    "span",
    { class: "entry" },
    html("span", { class: "scale" }, steps),
    html("b", {}, name),
  );
}
