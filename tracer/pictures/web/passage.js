// Quotes the source between two calls, where error is amplified.

/** Nothing if no file could be read. */
function passage(run, { from, to, passage: excerpts }, actions) {
  if (!excerpts.length) return null;
  const callLink = (call) => link(`call ${call}`, () => actions.selectCall(call));
  const line = ([number, text, role], index, lines) => [
    number > 0 &&
      number <= lines[index - 1]?.[0] &&
      html("div", { class: "again" }, "↺ round again"),
    html(
      "div",
      { class: role && "gemm" },
      html("span", { class: "number" }, number > 0 && `${number}`),
      html("code", {}, text),
      role && html("span", { class: "leads" }, `#${{ from, to }[role]}`),
    ),
  ];
  const excerpt = ({ file, function: name, lines }) =>
    lines.length
      ? [html("h3", {}, `${file} ${name}`), html("div", { class: "lines" }, lines.map(line))]
      : html("p", { class: "more" }, `${file} may have changed since it ran, so it is not quoted.`);
  return html(
    "div",
    { class: "passage" },
    html(
      "h2",
      {},
      html(
        "span",
        {},
        `Error grows ×${numberText(run.calls.growth[to], 2)} or more between `,
        callLink(from),
        " and ",
        callLink(to),
      ),
    ),
    html("div", { class: "excerpts" }, excerpts.map(excerpt)),
  );
}
