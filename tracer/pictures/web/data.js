// Reads what document.py and packing.py wrote, and answers plain questions about calls.

const ARRAYS = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  float64: Float64Array,
  uint64: BigUint64Array,
};

async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function unshuffle(bytes, [type, offset, length]) {
  const column = new ARRAYS[type](length);
  const out = new Uint8Array(column.buffer);
  const size = column.BYTES_PER_ELEMENT;
  for (let byte = 0; byte < size; byte++) {
    for (let i = 0; i < length; i++) out[i * size + byte] = bytes[offset + byte * length + i];
  }
  return column;
}

/** The document, with the tables `calls`, `edges` and `ranges`. A column unpacks at first use. */
async function loadRun() {
  const run = { ...JSON.parse(byId("document").textContent), calls: {}, edges: {}, ranges: {} };
  const bytes = await inflate(byId("packed").textContent);
  for (const [path, entry] of Object.entries(run.columns)) {
    const [name, key] = path.split(".");
    Object.defineProperty(run[name], key, {
      configurable: true,
      get() {
        return Object.defineProperty(this, key, { value: unshuffle(bytes, entry) })[key];
      },
    });
  }
  run.count = run.calls.site.length;
  run.time = Float64Array.from(run.calls.duration_ns);
  run.time.forEach((ns, call) => ns < 0 && (run.time[call] = NaN));
  run.totalTime = knownSum(run.time, run.time.keys());
  run.wasProbed = run.calls.probed.includes(1);
  /** Only then does no edge mean no dependency. */
  run.complete = !run.calls.probed.subarray(0, -1).includes(0);
  run.evidence = Object.fromEntries(run.names.Evidence.map((name, code) => [name, code]));

  for (const site of run.sites) site.calls = [];
  run.calls.site.forEach((site, call) => run.sites[site].calls.push(call));
  return run;
}

/** The sum of the known figures of some calls, or NaN if none is known. */
function knownSum(column, calls) {
  let sum = NaN;
  for (const call of calls) if (column[call] >= 0) sum = (sum || 0) + column[call];
  return sum;
}

/** The largest of the known figures of some calls, or NaN if none is known. */
function worst(column, calls) {
  let most = NaN;
  for (const call of calls) if (column[call] >= 0 && !(column[call] <= most)) most = column[call];
  return most;
}

function countWhere(calls, test) {
  let count = 0;
  for (const call of calls) if (test(call)) count++;
  return count;
}

/** The values that `of` gives for some calls, commonest first. */
function distinct(calls, of) {
  const counts = new Map();
  for (const call of calls) {
    const value = of(call);
    counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]).map(([value]) => value);
}

/** The first of some texts, and how many others there are. */
const firstOf = (texts) => texts[0] + (texts.length > 1 ? ` +${whole(texts.length - 1)} more` : "");

function shapeOf(run, call) {
  const { m, n, k, batch } = run.calls;
  return `${batch[call] === 1 ? "" : `${batch[call]} of `}${m[call]}×${n[call]}×${k[call]}`;
}

const siteOf = (run, call) => run.sites[run.calls.site[call]];
const shapesOf = (run, group) => (group.shapes ??= distinct(group.calls, (c) => shapeOf(run, c)));

/** Empty outside every module, and where the name is not known. */
function moduleOf(run, call) {
  const name = run.names.module[run.calls.module[call]];
  return name === run.unknownModule ? "" : name;
}

/** Such as "trsm", if the calls share an operation that is not gemm. */
function operationOf(run, calls) {
  const codes = run.calls.operation;
  const code = codes[calls[0]];
  return code && calls.every((call) => codes[call] === code) ? run.names.Operation[code] : "";
}

/** The index of the first of some ascending numbers that is at least `x`. */
function lowerBound(sorted, x) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < x) low = middle + 1;
    else high = middle;
  }
  return low;
}
