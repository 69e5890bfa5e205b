/** The text of a dump, after Go's. */
import type { GoroutineInfo, HolderInfo, WaitInfo } from "./snapshot.js";

/** Beyond this many entries that stand on the same lines, or holders of one lock, we only count. */
const MAX_ALIKE = 10;

const UNITS = [
  ["h", 3_600_000],
  ["m", 60_000],
] as const;

/** As Go prints one: `250ms`, `1.5s`, `2h0m30s`. */
export function formatDuration(ms: number): string {
  let left = Math.round(ms);
  if (left < 1000) return `${left}ms`;
  let text = "";
  for (const [unit, size] of UNITS) {
    if (text !== "" || left >= size) text += `${Math.floor(left / size)}${unit}`;
    left %= size;
  }
  return `${text}${left / 1000}s`;
}

export function title({ id, name }: { id: number; name: string }): string {
  return `goroutine ${id} (${name})`;
}

function frameLines(frames: readonly string[]): string[] {
  return frames.map((frame) => `    at ${frame}`);
}

function holderLines(holder: HolderInfo): string[] {
  const what = holder.count === 1 ? holder.holds : `${holder.count} ${holder.holds}s`;
  const heading = `  ${what} held by ${title(holder)}${holder.ended ? ", which has ended" : ""}`;
  return [heading, ...frameLines(holder.stack.slice(0, 1))];
}

function entry({ state, createdBy, ...goroutine }: GoroutineInfo, wait?: WaitInfo): string {
  const status = wait ? [wait.on, formatDuration(wait.ms)] : [state];
  if (wait && state === "ended") status.push("left behind when it ended");
  else if (wait && state.startsWith("run")) status.push(`also ${state}`);
  else if (!wait && state === "awaiting") status.push("not in a gopark call");
  const lines = [`${title(goroutine)} [${status.join(", ")}]:`];
  if (wait) {
    const { stack, heldBy } = wait;
    lines.push(...frameLines(stack), ...heldBy.slice(0, MAX_ALIKE).flatMap(holderLines));
    if (heldBy.length > MAX_ALIKE) lines.push(`  and ${heldBy.length - MAX_ALIKE} more holders`);
  }
  if (createdBy) {
    const by = createdBy.id === 0 ? "" : ` by goroutine ${createdBy.id}`;
    lines.push(`  created${by}`, ...frameLines(createdBy.stack.slice(0, 1)));
  }
  return lines.join("\n");
}

/** One entry for each blocked call, and one for each goroutine that has none. */
export function formatDump(goroutines: readonly GoroutineInfo[]): string {
  const entries: string[] = [];
  const alike = new Map<string, { count: number; lastShown: number }>();
  for (const goroutine of goroutines) {
    const { name, state, waits, createdBy } = goroutine;
    for (const wait of waits.length > 0 ? waits : [undefined]) {
      const key = [name, state, wait?.stack, createdBy?.stack[0]].join("\n");
      const seen = alike.get(key) ?? { count: 0, lastShown: 0 };
      alike.set(key, seen);
      if (++seen.count <= MAX_ALIKE) seen.lastShown = entries.push(entry(goroutine, wait)) - 1;
    }
  }
  for (const { count, lastShown } of alike.values()) {
    if (count > MAX_ALIKE) entries[lastShown] += `\n\n... and ${count - MAX_ALIKE} more like it`;
  }
  return entries.join("\n\n");
}

/** The message of every `DeadlockError` starts with this. */
export const DEADLOCK = "all goroutines are asleep - deadlock!";
