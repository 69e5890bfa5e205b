export function figure(value) {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}

/** How a workload did against one of its targets. */
export function judge({ results, unit }, { peers, times, of = "gopark", atMost, delayAtMost }) {
  const own = results[of];
  if (atMost) {
    return {
      goal: `at most ${figure(atMost)} ${unit}`,
      got: `${figure(own.median)} ${unit}`,
      met: own.median <= atMost,
    };
  }
  if (delayAtMost) {
    return {
      goal: `timer delay at most ${delayAtMost} ms`,
      got: `${figure(own.timerDelay)} ms`,
      met: own.timerDelay <= delayAtMost,
    };
  }
  const best = peers.toSorted((a, b) => results[a].median - results[b].median)[0];
  const ratio = results[best].median / own.median;
  const subject = of === "gopark" ? "" : `${of}: `;
  const rivals = peers.length > 1 ? `the best of ${peers.join(", ")}` : best;
  if (times < 1) {
    return {
      goal: `${subject}at most ${figure(1 / times)}x the cost of ${rivals}`,
      got: `${(1 / ratio).toFixed(2)}x`,
      met: ratio >= times,
    };
  }
  return {
    goal: `${subject}${times}x ${rivals}`,
    got: `${ratio.toFixed(2)}x`,
    met: ratio >= times,
  };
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
