// The table of a selection's operands: their types, shapes, addresses and values.

const OPERANDS = { a: "mk", b: "kn", c: "mn", bias: "m", d: "mn" };
/** Where a symmetric or triangular A stands to the right of B. */
const OPERANDS_ON_RIGHT = { a: "kk", b: "mn" };
const NOT_CAPTURED = -1;

const secondLine = (...parts) => html("small", {}, parts);

function operandTable(run, selected) {
  const rows = Object.entries(OPERANDS)
    .map(([name, sizes]) => {
      const of = (column) => run.calls[`${name}_${column}`];
      const calls = selected.filter((call) => of("used")[call]);
      if (!calls.length) return null;
      const kinds = (column, text) => longList(distinct(calls, (call) => column[call]).map(text));
      const ops = "ab".includes(name) && run.calls[`trans_${name}`];
      const turned = ops && calls.some((call) => ops[call]);
      const onRight = (call) => run.names.Side[run.calls.side[call]] === "right";
      const size = (call) =>
        [...((onRight(call) && OPERANDS_ON_RIGHT[name]) || sizes)]
          .map((x) => run.calls[x][call])
          .join("×");
      return [
        html("b", {}, { d: "out", bias: "bias" }[name] ?? name.toUpperCase()),
        [
          longList(distinct(calls, size)),
          secondLine(
            kinds(of("type"), (code) => run.names.DType[code]),
            turned && [", op ", kinds(ops, (op) => ["N", "T", "H"][op] ?? "?")],
          ),
        ],
        [
          kinds(of("address"), (address) => (address ? `0x${address.toString(16)}` : UNKNOWN)),
          secondLine(
            ["ld ", kinds(of("ld"), String)],
            calls.some((call) => run.calls.batch[call] > 1) && [
              ", stride ",
              kinds(of("stride"), String),
            ],
          ),
        ],
        [
          rangeCell(run, of("range"), calls),
          name === "a" && run.calls.a_fill[calls[0]] > 0 && secondLine("unread triangle included"),
        ],
      ];
    })
    .filter(Boolean);
  return (
    rows.length > 0 &&
    html(
      "div",
      { class: "operands" },
      table(["", "shape", "address", run.errors ? "values as traced" : "values"], rows),
    )
  );
}

function rangeCell({ ranges }, rangeOf, calls) {
  const rows = calls.map((call) => rangeOf[call]);
  const known = rows.filter((row) => row >= 0);
  if (!known.length) {
    return [
      UNKNOWN,
      secondLine(rows[0] === NOT_CAPTURED ? "not captured" : "past the limit on values read"),
    ];
  }
  const over = (column, pick) => known.reduce((x, row) => pick(x, column[row]), column[known[0]]);
  const [low, high] = [over(ranges.low, Math.min), over(ranges.high, Math.max)];
  const least = over(ranges.least, Math.min);
  const bad = known.reduce((sum, row) => sum + ranges.non_finite[row], 0);
  return [
    low <= high ? `${numberText(low)} to ${numberText(high)}` : "none finite",
    least < Infinity && secondLine(`nearest 0: ${numberText(least, 2)}`),
    bad > 0 && html("small", { class: "bad" }, `${whole(bad)} NaN or Inf`),
    known.length < rows.length &&
      secondLine(`unknown for ${counted(rows.length - known.length, "call")}`),
  ];
}
