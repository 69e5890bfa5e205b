import { DEADLOCK, formatDump } from "../debug/format.js";
import { enableIfEnvironmentAsks, recorder } from "../debug/recording.js";
import { snapshot } from "../debug/snapshot.js";
import { waitKinds } from "../runtime/wait-queue.js";

enableIfEnvironmentAsks();

/** Counts the blocked calls by kind, less one for each entry of `listed`. */
function countLines(listed: readonly string[]): string[] {
  const counts = new Map<string, number>();
  const add = (label: string, count: number): unknown =>
    counts.set(label, (counts.get(label) ?? 0) + count);
  for (const { label, parked } of waitKinds) add(label, parked);
  for (const label of listed) add(label, -1);
  return [...counts].flatMap(([label, count]) =>
    count > 0 ? `  ${count} blocked in ${label}` : [],
  );
}

/** The message of `main`'s `DeadlockError`: the dump if recording is on, and else only counts. */
export function deadlockReport(): string {
  if (recorder === undefined) {
    return [DEADLOCK, ...countLines([]), "Run with GOPARK_DEBUG=1 to see where."].join("\n");
  }
  const goroutines = snapshot(recorder, recorder.thread);
  const unseen = countLines(goroutines.flatMap(({ waits }) => waits.map(({ on }) => on)));
  const rest = unseen.length > 0 ? [["From before recording began:", ...unseen].join("\n")] : [];
  return [DEADLOCK, formatDump(goroutines), ...rest].join("\n\n");
}
