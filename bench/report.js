export function figure(value) {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}

/** How a workload did against one of its targets. */
export function judge({ results, unit }, { peers, times, of = "gopark", atMost, delayAtMost }) {
  const { median, timerDelay } = results[of];
  const ceiling = (what, value, limit, suffix) => ({
    goal: `${what}at most ${limit} ${suffix}`,
    got: `${figure(value)} ${suffix}`,
    met: value <= limit,
  });
  if (atMost) return ceiling("", median, atMost, unit);
  if (delayAtMost) return ceiling("timer delay ", timerDelay, delayAtMost, "ms");

  const best = Math.min(...peers.map((peer) => results[peer].median));
  const rivals =
    peers.length === 1
      ? peers[0]
      : `the best of ${peers.length > 3 ? "all peers" : peers.join(", ")}`;
  const subject = of === "gopark" ? "" : `${of}: `;
  // Ratios are judged as printed, to two decimals: beyond that it is all noise.
  if (times < 1) {
    const [cost, limit] = [(median / best).toFixed(2), (1 / times).toFixed(1)];
    return {
      goal: `${subject}at most ${limit}x the cost of ${rivals}`,
      got: `${cost}x`,
      met: Number(cost) <= Number(limit),
    };
  }
  const ratio = (best / median).toFixed(2);
  return { goal: `${subject}${times}x ${rivals}`, got: `${ratio}x`, met: Number(ratio) >= times };
}

export function printWorkload(workload) {
  const { name, unit, results, targets } = workload;
  const base = Object.values(results)[0].median;
  console.log(name);
  for (const [contender, { median, timerDelay }] of Object.entries(results)) {
    const delay = Number.isNaN(timerDelay) ? "" : `worst timer delay ${figure(timerDelay)} ms`;
    const ratio = `${(median / base).toFixed(2)}x`;
    console.log(
      `  ${contender.padEnd(30)}${figure(median).padStart(11)} ${unit}${ratio.padStart(9)}   ${delay}`,
    );
  }
  for (const target of targets) {
    const { goal, got, met } = judge(workload, target);
    console.log(`  ${met ? "met" : "MISSED"}: ${goal} (${got})`);
  }
  console.log();
}
