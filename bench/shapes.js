/** Pieces that several workloads share. */
import { equal } from "node:assert/strict";

export const range = (length) => Array.from({ length }, (_, i) => i);

/** Runs `body(id)` in `count` concurrent async functions. */
export const together = (count, body) => Promise.all(range(count).map(body));

/** Checks that each of the numbers below `count` went into `sum` once. */
export const checkSum = (sum, count) => equal(sum, (count * (count - 1)) / 2);

export function burn(ms) {
  for (const end = performance.now() + ms; performance.now() < end; );
}

/** A contender that needs only gopark: `body(gopark, operations)` is the timed run. */
export const using = (body) => async (operations) => {
  const gopark = await import("gopark");
  return () => body(gopark, operations);
};

export const mapValues = (object, fn) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, fn(value)]));
