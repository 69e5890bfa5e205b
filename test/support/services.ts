import { stats } from "gopark";
import { afterEach, beforeEach, expect, vi } from "vitest";
import { settle } from "./settle.js";

export const range = (length) => Array.from({ length }, (_, i) => i);

export async function collect(iterable, into = []) {
  for await (const value of iterable) into.push(value);
  return into;
}

/** A promise that the test settles by hand. */
export function gate() {
  const controls = {};
  const promise = new Promise((open, fail) => Object.assign(controls, { open, fail }));
  return Object.assign(promise, controls);
}

/** Fails each test of the file that leaves a goroutine or a blocked call behind. */
export function expectNoLeaks() {
  afterEach(async () => {
    await settle();
    expect(stats()).toMatchObject({ goroutines: 0, parked: 0 });
  });
}

/** Runs each test of the file from time 0 on a fake clock, and fails one that leaves a timer. */
export function useVirtualTime() {
  beforeEach(() => {
    vi.useFakeTimers({ now: 0, toFake: ["setTimeout", "clearTimeout", "Date"] });
  });
  afterEach(() => {
    const timers = vi.getTimerCount();
    vi.useRealTimers();
    expect(timers).toBe(0);
  });
}

/** Moves the fake clock on, and lets the goroutines run after each timer. */
export async function pass(ms) {
  // One timer spans at most 2³¹ − 1 ms.
  for (; ms > 2 ** 30; ms -= 2 ** 30) await pass(2 ** 30);
  await settle();
  let over = false;
  setTimeout(() => {
    over = true;
  }, ms);
  while (!over) {
    vi.advanceTimersToNextTimer();
    await settle();
  }
  vi.advanceTimersByTime(0);
  await settle();
}
