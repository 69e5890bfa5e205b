import { background, go, RateLimiter, withCancel } from "gopark";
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

test.each([1, 100_000])("%d callers reach a rate finer than the timers", async (callers) => {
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
