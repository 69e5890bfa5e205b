/** What the scheduler learns from the clock: whether the thread is loaded, and how far to trust it. */
import { type Flow, TENURE } from "./flow.js";

/** Milliseconds between turns of the event loop under load. A turn costs a few per cent of that. */
export const SHORT_SLICE = 0.1;
/** Scheduling points between clock readings. More would save little and overshoot the slice. */
const MAX_BATCH = 32;
/** Microtasks that a goroutine is given to get to work that comes late. Together they cost 8 µs. */
export const PATIENCE = 128;
/** Milliseconds after which load, or an overshoot, is forgotten however great it was. */
export const MEMORY = 100;

/** Long work moves this ahead by 12 times what it takes, so bursts of over 8% of the time add up. */
let busyUntil = 0;
/** Milliseconds of quick steps to take one at a time, since steps have lately turned slow. */
export let wariness = 0;
/** Quick steps to wait out one by one, since work has lately come long after its turn. */
export let lateSteps = 0;

export function isLoaded(now: number): boolean {
  return busyUntil > now + MEMORY;
}

/** Learns from a batch in which `steps` took `ms`. It was `divisible` if it offered to yield. */
export function learn(flow: Flow, steps: number, ms: number, divisible: boolean): void {
  const { batch, readAt } = flow;
  // One slow step is no load, and short slices would not help with it.
  const work = flow.used > SHORT_SLICE ? Math.min(ms, divisible ? ms : TENURE / 5) : 0;
  busyUntil = Math.min(Math.max(busyUntil, readAt - ms) + 12 * work, readAt + 2 * MEMORY);

  // A fresh flow starts with small batches anyway, so it takes more to be slow there.
  // Among quick steps a slow batch may be a garbage collection, unless it is long.
  const slow = !divisible && ms > (flow.old ? 1 : 5) * SHORT_SLICE;
  if (slow && (batch < MAX_BATCH / 4 || isLong(ms))) {
    wariness = Math.min(wariness + 5 * ms, 5 * MEMORY);
  } else if (wariness > 0) {
    wariness -= ms;
  }
  // Waiting out a step of old work costs far less.
  if (!slow && lateSteps > 0) lateSteps -= flow.old ? steps / 32 : steps;

  if (steps === 0) return;
  // Doubling would overshoot, because a goroutine's work may come some microtasks after its turn.
  const grown = Math.min(batch + 1 + (batch >> 2), MAX_BATCH);
  flow.batch = Math.max(1, Math.min((steps * SHORT_SLICE) / 4 / ms, grown)) | 0;
}

/** A stint went on for `ms` after the dispatcher's last look. The guard costs about as much. */
export function overran(flow: Flow, ms: number): void {
  // With a backlog the dispatcher looks after every step, so even a little is work that came late.
  const telling = lateSteps <= 0 && flow.queue.length > 0 && ms > 2 * SHORT_SLICE;
  if (telling || isLong(ms)) lateSteps = Math.min(ms, MEMORY) * PATIENCE;
}

/** Longer than all but a few garbage collections. */
function isLong(ms: number): boolean {
  return ms > 1.6 * TENURE;
}
