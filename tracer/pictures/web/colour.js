// The colour of an error. Lightness falls as error grows, so the scale needs no colour vision.
// It is the same on every page: fp32's own rounding is always pale.

const ERROR_DECADES = [-7, 0];
const RAMP = [
  [255, 252, 232],
  [254, 240, 178],
  [254, 212, 128],
  [252, 166, 96],
  [238, 108, 88],
  [190, 54, 112],
  [124, 34, 124],
  [62, 20, 102],
];
const rgb = (channels) => `rgb(${channels.map(Math.round)})`;

/** The fill for an error, and whether text on it must be light. */
function errorColour(error) {
  if (Number.isNaN(error)) return { fill: "#eceef2", dark: false };
  if (error === 0) return { fill: "#ffffff", dark: false };
  if (error === Infinity) return { fill: "#000000", dark: true };
  const [low, high] = ERROR_DECADES;
  const place = clamp((Math.log10(error) - low) / (high - low), 0, 1) * (RAMP.length - 1);
  const step = Math.min(Math.floor(place), RAMP.length - 2);
  const mixed = RAMP[step].map((x, i) => x + (RAMP[step + 1][i] - x) * (place - step));
  return { fill: rgb(mixed), dark: place > 4.5 };
}

/** The worst error of a kind among calls, after a `~` if it may come from a sketch. */
function worstText(run, name, calls) {
  const error = worst(run.calls[name], calls);
  const isRough = error > 0 && error < Infinity && calls.some((call) => run.calls.estimated[call]);
  return (isRough ? "~" : "") + errorText(error);
}

function errorChip(run, name, calls) {
  const { fill, dark } = errorColour(worst(run.calls[name], calls));
  return html(
    "span",
    { class: `chip ${dark ? "dark" : ""}`, style: { background: fill } },
    worstText(run, name, calls),
  );
}

/** A colour that page.css names, for the canvas. */
const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
