import { AtomicInt, Threads } from "gopark/threads";
import { onTestFinished } from "vitest";

const realSetTimeout = setTimeout;

export const fixture = (name) => new URL(`./fixtures/${name}.js`, import.meta.url);
export const pause = (ms) => new Promise((resolve) => realSetTimeout(resolve, ms));
export const errorOf = (promise) =>
  promise.then(
    () => undefined,
    (error) => error,
  );

/** Waits for another thread to make `condition` true. The test's own timeout bounds it. */
export async function until(condition) {
  while (!condition()) await pause(1);
}

/** Collects garbage until `condition` is true. */
export async function collectUntil(condition) {
  while (!condition()) {
    await pause(10);
    gc();
  }
}

/** Keeps a `hold`, `block` or `park` call running until it is opened. */
export class Gate extends AtomicInt {
  reached = () => until(() => this.load() === 1);
  open = () => this.store(2);
}

/** A pool that is closed after the test. `run(fn, ...args)` calls `fn(library, ...args)` on it. */
export function startPool(options, entry = fixture("tasks")) {
  const pool = new Threads(entry, options);
  onTestFinished(() => pool.close());
  return Object.assign(pool, { run: (fn, ...args) => pool.go("run", String(fn), ...args) });
}

/** A pool whose threads have all started. */
export async function warmPool(options) {
  const pool = startPool(options);
  const gates = Array.from({ length: pool.procs }, () => new Gate());
  const calls = gates.map((gate) => pool.go("hold", gate));
  for (const gate of gates) await gate.reached();
  for (const gate of gates) gate.open();
  await Promise.all(calls);
  return pool;
}
