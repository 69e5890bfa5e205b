import timers from "node:timers";

/** Taken now, before a test can fake it. */
const { setTimeout } = timers;

/**
 * Calls `step` after `ms`, and again after each delay that it gives, until it gives none. It keeps
 * real time, and never holds the process open.
 */
export function repeat(ms: number, step: () => number | undefined): void {
  setTimeout(() => {
    const next = step();
    if (next !== undefined) repeat(next, step);
  }, ms).unref();
}
