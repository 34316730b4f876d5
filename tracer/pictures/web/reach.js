// What is upstream and downstream of some calls. It follows calls, however they are folded.

const HINTED = 1;
const PROVEN = 2;

/**
 * `up` and `down` give each call PROVEN if exact and probed edges lead there, HINTED if every path
 * needs an address edge, else 0. `upEdges` and `downEdges` are 1 for the edges on those paths.
 */
function reach(run, calls) {
  const { source, target, evidence } = run.edges;
  const chosen = new Uint8Array(run.count);
  for (const call of calls) chosen[call] = PROVEN;

  // Edges run forward in time and are sorted by target, so one pass each way finds every path.
  function follow(from, to, edge, step) {
    const levels = new Uint8Array(run.count);
    const used = new Uint8Array(source.length);
    for (; edge >= 0 && edge < source.length; edge += step) {
      const firmness = evidence[edge] === run.evidence.address ? HINTED : PROVEN;
      const level = Math.min(firmness, chosen[from[edge]] || levels[from[edge]]);
      if (level) used[edge] = 1;
      if (level > levels[to[edge]]) levels[to[edge]] = level;
    }
    return [levels, used];
  }
  const [down, downEdges] = follow(source, target, 0, 1);
  const [up, upEdges] = follow(target, source, source.length - 1, -1);
  return { chosen, up, down, upEdges, downEdges };
}

/** How many of some calls are at each level. */
function tally(levels, calls) {
  const counts = [0, 0, 0];
  for (const call of calls) counts[levels[call]]++;
  return { hinted: counts[HINTED], proven: counts[PROVEN] };
}
