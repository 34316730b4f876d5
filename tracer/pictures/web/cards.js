// What to know first: the verdict and where error comes from, or what the graph holds.

function drawCards(run, actions) {
  const { errors, summary, notes, blindSpots } = run;
  const paragraphs = (lines) => lines.map((line) => html("p", {}, prose(line)));
  const card = (kind, heading, headline, lines, onclick) =>
    html(
      "section",
      { class: `card ${kind}` },
      html("h2", {}, heading),
      html("p", { class: "headline" }, onclick ? link(headline, onclick) : prose(headline)),
      paragraphs(lines),
    );
  const callout = ({ kind, heading, headline, lines, call }) =>
    card(kind, heading, headline, lines, call !== null && (() => actions.selectCall(call)));

  put(
    byId("cards"),
    errors
      ? [
          card(
            `verdict ${errors.status} ${errors.headline.length > 30 ? "wide" : ""}`,
            errors.subject,
            errors.headline,
            errors.lines,
          ),
          errors.callouts.map(callout),
        ]
      : card("wide", "The graph", summary[0], summary.slice(1)),
    html(
      "div",
      { class: "notes" },
      paragraphs(errors ? [errors.heading, ...notes, ...summary.slice(1)] : notes),
      blindSpots.length > 0 &&
        html(
          "details",
          {},
          html(
            "summary",
            {},
            `Other GEMMs may have run unseen: ${counted(blindSpots.length, "note")}`,
          ),
          paragraphs(blindSpots),
        ),
    ),
  );
}
