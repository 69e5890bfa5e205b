import fc from "fast-check";
import {
  background,
  DeadlineExceededError,
  go,
  RateLimiter,
  withCancel,
  withTimeout,
} from "gopark";
import { expect, test, vi } from "vitest";
import { expectNoLeaks, pass, range, useVirtualTime } from "../support/services.js";
import { settle, track } from "../support/settle.js";

useVirtualTime();
expectNoLeaks();

const madeAtImport = new RateLimiter(1);
const timesOf = (limiter, n) => Promise.all(range(n).map(() => limiter.take().then(Date.now)));

function drain(limiter) {
  let taken = 0;
  while (limiter.tryTake()) taken++;
  return taken;
}

test.each([
  [10, 1, [0, 100, 200, 300]],
  [10, 3, [0, 0, 0, 100, 200]],
  [3, 1, [0, 334, 667, 1000]],
  [0.5, 1, [0, 2000, 4000]],
  [Infinity, 1, [0, 0, 0]],
])("%d a second with a burst of %d serves at %j", async (perSecond, burst, expected) => {
  const times = timesOf(new RateLimiter(perSecond, burst), expected.length);
  await pass(4000);
  expect(await times).toEqual(expected);
});

test.each([1, 10_000])("%d callers reach a rate finer than the timers", async (callers) => {
  const limiter = new RateLimiter(1_000_000);
  const finished = range(callers).map(() =>
    go(async () => {
      for (let i = 0; i < 100_000 / callers; i++) await limiter.take();
      return Date.now();
    }),
  );
  await pass(200);
  expect((await Promise.all(finished)).at(-1)).toBe(100);
  expect(drain(limiter)).toBe(1);
});

test("an idle bucket fills up to the burst and no further", async () => {
  const limiter = new RateLimiter(10, 3);
  expect(drain(limiter)).toBe(3);
  await pass(250);
  expect(drain(limiter)).toBe(2);
  await pass(60_000);
  expect(drain(limiter)).toBe(3);
});

test("a stalled event loop is not followed by a flood", async () => {
  const limiter = new RateLimiter(10);
  const times = timesOf(limiter, 4);
  await settle();
  vi.setSystemTime(10_000);
  await pass(300);
  expect(await times).toEqual([0, 10_100, 10_196, 10_296]);
});

test("cancelled waiters use no token, and tryTake does not jump the queue", async () => {
  const limiter = new RateLimiter(10);
  drain(limiter);
  const [ctx, cancel] = withCancel(background());
  for (const _ of range(5)) track(limiter.take(ctx));
  const times = timesOf(limiter, 1);
  await pass(50);
  cancel();
  vi.setSystemTime(100);
  expect(limiter.tryTake()).toBe(false);
  await pass(50);
  expect(await times).toEqual([150]);
});

test("a wait of 30 days ends on time", async () => {
  const month = 30 * 86_400_000;
  const times = timesOf(new RateLimiter(1000 / month), 2);
  await pass(month);
  expect(await times).toEqual([0, month]);
});

test("a limiter made before the fake timers follows them", async () => {
  expect(drain(madeAtImport)).toBe(1);
  await pass(1000);
  expect(drain(madeAtImport)).toBe(1);
});

test("it works where timers are fake and Date is real", async () => {
  vi.useRealTimers();
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const limiter = new RateLimiter(1 / 3600);
  const takes = range(3).map(() => track(limiter.take()));
  await pass(3_600_000);
  expect(takes.map(({ state }) => state)).toEqual(["resolved", "resolved", "pending"]);
  await pass(3_600_000);
  expect(takes[2].state).toBe("resolved");
});

test.each([10, 50])("timers that are %d ms late do not lower the rate", async (late) => {
  const limiter = new RateLimiter(1000);
  const [ctx, cancel] = withCancel(background());
  const takes = range(2000).map(() => track(limiter.take(ctx)));
  while (Date.now() < 1000) {
    vi.setSystemTime(Date.now() + late);
    vi.advanceTimersByTime(1);
    await settle();
  }
  expect(takes.filter(({ state }) => state === "resolved")).toHaveLength(Date.now() + 1);
  cancel();
});

test("a heavy call holds back lighter ones, until it is cancelled", async () => {
  const limiter = new RateLimiter(10, 5);
  expect([limiter.tryTake(3), limiter.tryTake(3)]).toEqual([true, false]);
  const [ctx, cancel] = withCancel(background());
  track(limiter.take(5, ctx));
  const times = Promise.all([2, 3].map((n) => limiter.take(n).then(Date.now)));
  await pass(100);
  cancel();
  await pass(200);
  expect(await times).toEqual([100, 300]);
});

test.each([
  ["a bucket", () => new RateLimiter(10)],
  ["a window", () => RateLimiter.perWindow(1, 100)],
])("with %s, a call that cannot make its deadline rejects at once", async (_, create) => {
  const limiter = create();
  const [ctx, cancel] = withTimeout(background(), 250);
  const [leaving, leave] = withCancel(ctx);
  const takes = [ctx, leaving, ctx, ctx].map((given) => track(limiter.take(given)));
  await settle();
  expect(takes.map(({ state }) => state)).toEqual(["resolved", "pending", "pending", "rejected"]);
  expect(takes[3].value).toBeInstanceOf(DeadlineExceededError);
  leave();
  const inItsPlace = limiter.take(ctx).then(Date.now);
  await pass(200);
  expect(await inItsPlace).toBe(200);
  const doomed = limiter.take(withTimeout(background(), 200)[0]).catch(Date.now);
  limiter.pause(1000);
  expect(await doomed).toBe(200);
  await pass(200);
  cancel();
});

test("setRate applies to those who wait, and refuses one beyond the new burst", async () => {
  const limiter = new RateLimiter(1, 5);
  drain(limiter);
  const takes = [1, 5, 1].map((n) => track(limiter.take(n).then(Date.now)));
  await pass(500);
  limiter.setRate(10, 2);
  await pass(200);
  expect(takes.map(({ value }) => value)).toEqual([550, expect.any(RangeError), 650]);
  limiter.setRate(Infinity);
  expect(limiter.tryTake(1000)).toBe(true);
  limiter.setRate(1);
  expect(drain(limiter)).toBe(2);
});

test.each([
  ["a bucket earns nothing", () => new RateLimiter(10), [1100, 1200]],
  ["a window's old grants still age", () => RateLimiter.perWindow(1, 100), [1050, 1150]],
  ["no limit still pauses", () => new RateLimiter(Infinity), undefined],
])("pauses end with the latest, and %s", async (_, create, expected) => {
  const limiter = create();
  limiter.tryTake();
  const early = expected && timesOf(limiter, 2);
  await pass(50);
  for (const ms of [500, 1000, 200, -1]) limiter.pause(ms);
  expect(limiter.tryTake()).toBe(false);
  const times = early ?? timesOf(limiter, 2);
  await pass(1200);
  expect(await times).toEqual(expected ?? [1050, 1050]);
});

test("a window grants each call as early as its quota allows, and no earlier", async () => {
  const calls = fc.array(fc.tuple(fc.nat(60), fc.integer({ min: 1, max: 5 })), {
    maxLength: 30,
    size: "max",
  });
  const property = fc.asyncProperty(calls, async (script) => {
    const limiter = RateLimiter.perWindow(5, 100);
    const [tokens, expected, takes] = [[], [], []];
    for (const [gap, n] of script) {
      await pass(gap);
      const at = Math.max(Date.now(), tokens.at(-1) ?? 0, (tokens.at(n - 6) ?? -100) + 100);
      tokens.push(...Array(n).fill(at));
      expected.push(at);
      takes.push(limiter.take(n).then(Date.now));
    }
    await pass(3000);
    expect(await Promise.all(takes)).toEqual(expected);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});
