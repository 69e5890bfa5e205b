import { after, select, sleep, Ticker, Timer } from "gopark";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { isCollected } from "../support/memory.js";
import { track } from "../support/settle.js";

describe("on a fake clock", () => {
  beforeEach(() => vi.useFakeTimers({ now: 1000 }));
  afterEach(() => vi.useRealTimers());

  const waits = {
    sleep,
    after: (ms) => after(ms).recv(),
    Ticker: (ms) => new Ticker(ms).chan.recv(),
    select: (ms) => select({}, { timeout: ms }),
  };

  describe.each(Object.entries(waits))("%s", (_, wait) => {
    test.each([1, 2 ** 31, 30 * 86_400_000])("fires after exactly %d ms", async (ms) => {
      const call = track(wait(ms));
      await vi.advanceTimersByTimeAsync(ms - 1);
      expect(call.state).toBe("pending");
      await vi.advanceTimersByTimeAsync(1);
      expect([call.state, vi.getTimerCount()]).toEqual(["resolved", 0]);
    });

    test("takes Infinity as never", async () => {
      const call = track(wait(Infinity));
      await vi.advanceTimersByTimeAsync(2 ** 32);
      expect([call.state, vi.getTimerCount()]).toEqual(["pending", 0]);
    });

    test("follows a fake setTimeout even if Date is real", async () => {
      vi.useRealTimers();
      vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
      const call = track(wait(60_000));
      await vi.advanceTimersByTimeAsync(60_000);
      expect(call.state).toBe("resolved");
    });
  });

  test("no delay needs no timer", async () => {
    await sleep(0);
    expect(await after(-5).recv()).toBe(1000);
  });

  test("a late receiver gets the time that was due, and a ticker keeps its beat", async () => {
    const [timer, ticker] = [new Timer(30), new Ticker(30)];
    vi.advanceTimersByTime(100);
    expect([await timer.chan.recv(), await ticker.chan.recv(), ticker.chan.tryRecv()]).toEqual([
      1030,
      1030,
      undefined,
    ]);
    vi.advanceTimersByTime(20);
    expect(await ticker.chan.recv()).toBe(1120);
  });

  test("a bad reset leaves the timer running", () => {
    const timer = new Timer(30);
    expect(() => timer.reset(NaN)).toThrow(RangeError);
    vi.advanceTimersByTime(30);
    expect(timer.chan.tryRecv()).toEqual([1030, true]);
  });
});

test("on the real clock nothing fires early", async () => {
  const early = [];
  const sleeper = async (ms) => {
    for (let i = 0; i < 100; i++) {
      const start = performance.now();
      await (i % 2 ? sleep(ms) : after(ms).recv());
      if (performance.now() - start < ms) early.push(ms);
    }
  };
  await Promise.all([1, 1.5, 2, 3].map(sleeper));
  expect(early).toEqual([]);
});

test("a ticker that is dropped without stop is collected", async () => {
  const ref = await (async () => {
    const { chan } = new Ticker(1);
    await chan.recv();
    return new WeakRef(chan);
  })();
  expect(await isCollected(ref)).toBe(true);
});

test("timers and tickers follow a fake setTimeout where Date is real", async () => {
  vi.useRealTimers();
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const [timer, ticker] = [after(60_000), new Ticker(60_000)];
  const ready = () => [timer, ticker.chan].map((ch) => ch.tryRecv() !== undefined);
  vi.advanceTimersByTime(30_000);
  expect(ready()).toEqual([false, false]);
  vi.advanceTimersByTime(30_000);
  expect(ready()).toEqual([true, true]);
  vi.advanceTimersByTime(60_000);
  expect(ready()).toEqual([false, true]);
  ticker.stop();
});
