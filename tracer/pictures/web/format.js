// Figures as text, in the forms that the commands print. NaN always reads as unknown.

const UNKNOWN = "unknown";
const whole = new Intl.NumberFormat("en-US").format;
const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const exponential = (x, digits) => x.toExponential(digits).replace(/e([+-])(\d)$/, "e$10$2");

function errorText(x) {
  if (Number.isNaN(x)) return UNKNOWN;
  return x === Infinity ? "NaN/Inf" : x ? exponential(x, 1) : "0";
}

function numberText(x, digits = 3) {
  if (Number.isNaN(x)) return UNKNOWN;
  if (!Number.isFinite(x)) return x > 0 ? "∞" : "−∞";
  const plain = x === 0 || (Math.abs(x) >= 1e-3 && Math.abs(x) < 1e5);
  return plain ? String(Number(x.toPrecision(digits))) : exponential(x, digits - 1);
}

function durationText(ns) {
  if (Number.isNaN(ns)) return UNKNOWN;
  const [unit, size] = ns >= 1e9 ? ["s", 1e9] : ns >= 1e6 ? ["ms", 1e6] : ["µs", 1e3];
  return `${numberText(ns / size)} ${unit}`;
}

function percentText(share) {
  if (Number.isNaN(share)) return UNKNOWN;
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

/** Drops the middle of a long text: names and line numbers are at the ends. */
function shorten(text, limit) {
  const characters = [...text];
  if (characters.length <= limit) return text;
  const half = Math.floor(limit / 2);
  return `${characters.slice(0, limit - half - 1).join("")}…${characters.slice(-half).join("")}`;
}

/** Drops the start of a long text: the end of a module's name says most. */
const ending = (text, limit) =>
  [...text].length <= limit ? text : `…${[...text].slice(1 - limit).join("")}`;

/** A line of code within `limit` characters. What it computes says more than where that goes. */
function codeText(code, limit) {
  const bare = code.replace(/\s+(#|\/\/) .*/, "");
  const text = bare.length <= limit ? bare : bare.replace(/^([^=(]+ = |return )/, "");
  return text.length <= limit ? text : `${[...text].slice(0, limit - 1).join("")}…`;
}
