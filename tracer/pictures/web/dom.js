// Makes elements. Text from a trace only ever becomes a text node or an attribute's value.

const byId = (id) => document.getElementById(id);

function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (![false, null, undefined].includes(value)) element.setAttribute(name, value);
  }
  return put(element, children);
}

/** Replaces an element's children. They may be nested in arrays, and empty ones are skipped. */
function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

function html(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** A table. A head that starts with ">" is over numbers. */
function table(heads, rows) {
  const align = (i) => ({ class: heads[i].startsWith(">") && "number" });
  const headCell = (head, i) => html("th", align(i), head.replace(">", ""));
  const cell = (content, i) => html("td", align(i), content);
  const row = (cells) => html("tr", {}, cells.map(cell));
  return html("table", {}, html("tr", {}, heads.map(headCell)), rows.map(row));
}

/** A sentence in which `commands` are set as code, and no figure breaks at its minus sign. */
function prose(text) {
  return text
    .split(/(`[^`]+`|\d[\d.]*e[-+]\d+)/)
    .map((part, i) =>
      i % 2 === 0
        ? part
        : part[0] === "`"
          ? html("code", {}, part.slice(1, -1))
          : html("span", { class: "figure" }, part),
    );
}

function link(text, onclick) {
  return html("button", { class: "link", onclick }, text);
}

/** Shows the first few of some items, and a link to more. `draw` is given both. */
function gradually(tag, items, most, draw) {
  const element = html(tag);
  const show = (count) => {
    const more = () => keepingFocus(() => show(Math.max(8 * count, 50)));
    const rest = items.length - count;
    const label = `and ${whole(rest)} more`;
    return put(element, draw(items.slice(0, count), rest > 0 && link(label, more)));
  };
  return show(most);
}

/** A table with a row for each item, which begins with the first `most`. */
function longTable(heads, items, most, row) {
  return gradually("div", items, most, (shown, more) => [
    table(heads, shown.map(row)),
    more && html("p", { class: "more" }, more),
  ]);
}

/** Texts between commas, which begin with the first `most`. */
function longList(texts, most = 1) {
  return gradually("span", texts, most, (shown, more) => [shown.join(", "), more && [" ", more]]);
}

/** Some parts of a line, between dots. Empty ones are skipped. */
const dotted = (...parts) => parts.filter(Boolean).map((part, i) => [i > 0 && " · ", part]);

/** Redraws the side panel. If that removes the focused button, its like or the panel gets the focus. */
function keepingFocus(redraw) {
  const [side, before] = [byId("side"), document.activeElement];
  const wasInside = side.contains(before);
  redraw();
  if (!wasInside || before.offsetParent) return;
  const like = (button) => button.offsetParent && button.name && button.name === before.name;
  ([...side.querySelectorAll("button")].find(like) ?? side).focus({ preventScroll: true });
}

const clamp = (x, low, high) => Math.max(low, Math.min(high, x));
