// Finds the calls that a query names. Whatever the page shows of a call can be searched for.

/** 1 for each call that has every word of the query; null for no query. */
function search(run, query) {
  const words = query
    .toLowerCase()
    .replace(/(?:\bcall\s+#?|#)(\d+(?:,\d{3})*),?/g, (_, id) => `#${id.replaceAll(",", "")}`)
    .split(/[\s·]+/)
    .filter(Boolean);
  if (!words.length) return null;
  const found = new Uint8Array(run.count).fill(1);
  for (const word of words) {
    const has = callTest(run, word);
    for (let call = 0; call < run.count; call++) found[call] &&= has(call);
  }
  return found;
}

/** A function that says whether a call has the word. */
function callTest(run, word) {
  if (/^#\d+$/.test(word)) return (call) => call === Number(word.slice(1));
  const frames = run.frames.map(({ location, function: name, path, line, code }) =>
    [location, `${name}:${line}`, `${path}:${line}`, code].join(" "),
  );
  // `lu.py:13` is not `relu.py:13`, unless it can be nothing else.
  const wholeName = pattern(word, "(?<![^\\s/])");
  const isLine = /:\d+$/.test(word) && frames.some((text) => wholeName.test(text));
  const wanted = isLine ? wholeName : pattern(word);
  const has = (text) => wanted.test(text);

  const inFrame = frames.map(has);
  const inSite = ({ id, name, via, code, stack }) =>
    (word.length >= 4 && id.startsWith(word)) ||
    word === "site" ||
    has(`${name} ${via} ${code}`) ||
    stack.some((frame) => inFrame[frame]);
  const { label, symbol, module, Operation: operation } = run.names;
  const names = { label, symbol, module, operation, recipe: run.errors?.recipes };
  const columns = [
    [run.calls.site, run.sites.map(inSite)],
    ...Object.entries(names)
      .filter(([, texts]) => texts)
      .map(([column, texts]) => [run.calls[column], texts.map(has)]),
  ];
  const shape = /^(\d[\dx×]*|of)$/.test(word) && pattern(word.replaceAll("x", "×"));
  return (call) =>
    columns.some(([column, matches]) => matches[column[call]]) ||
    (shape && shape.test(shapeOf(run, call)));
}

/** Finds a word, but never in part of a number. The "…" of a shortened text stands for anything. */
function pattern(word, before = /^\d/.test(word) ? "(?<!\\d)" : "") {
  const literal = word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace("…", ".*");
  return new RegExp(before + literal + (/\d$/.test(word) ? "(?!\\d)" : ""), "i");
}
