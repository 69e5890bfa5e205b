import { after, Chan, GoPool, go, gosched, select, sleep } from "gopark";
import { ExploreError, explore, synctest } from "gopark/testing";
import { describe, expect, test, vi } from "vitest";
import { mocks, races } from "./await-races.js";
import { correct } from "./correct-programs.js";
import { timingBugs } from "./timing-bugs.js";

const later = async (value?) => value;

describe.each(Object.entries(mocks))("where the mock is %s", (_, mock) => {
  test.each(Object.entries(races))("%s is found, and its repair passes", async (_, race) => {
    const buggy = () => race(false, mock);
    const found = await explore(buggy).catch((error) => error);
    expect(found).toBeInstanceOf(ExploreError);
    expect(found.message).toContain("await-races.js:");
    const { seed, order } = found;
    await expect(synctest(buggy, { seed })).rejects.toThrow(found.cause.message);
    await expect(synctest(buggy, { seed, order })).rejects.toMatchObject({ code: "ERR_ASSERTION" });
    await explore(() => race(true, mock), { runs: 60 });
  });
});

test.each([
  ["go", () => go],
  ["a free pool", () => GoPool.prototype.run.bind(new GoPool(2))],
  ["a full pool", () => GoPool.prototype.run.bind(new GoPool(1))],
])("other code may run between a task's end and whoever awaits it: %s", async (_, runner) => {
  const found = explore(async () => {
    const run = runner();
    let stock = 1;
    const buy = async () => (await run(() => stock)) > 0 && stock--;
    await Promise.all([buy(), buy()]);
    expect(stock, "oversold").toBe(0);
  });
  await expect(found).rejects.toThrow(/oversold.*The race/s);
});

test("a runner's own mocks are reordered, unless awaits is off", async () => {
  const race = () =>
    races["a missing await on start-up"](false, () => vi.fn().mockResolvedValue(1));
  await expect(explore(race)).rejects.toThrow(ExploreError);
  expect(await explore(race, { awaits: false, runs: 20 })).toEqual({ runs: 20, schedules: 1 });
});

test("timers that are due together keep their order if awaits is off", async () => {
  const race = () => races["a stale response"](false, mocks["an equal timeout"]);
  expect(await explore(race, { awaits: false, runs: 20 })).toEqual({ runs: 20, schedules: 1 });
});

test.each(Object.entries(correct))("no false alarm: %s", async (_, program) => {
  expect(await explore(program, { runs: 24 })).toMatchObject({ runs: 24 });
});

test("awaits outside the test keep their order meanwhile", async () => {
  const begun = new Chan();
  const outside = begun.recv().then(async () => {
    const log = [];
    await Promise.all([1, 2, 3, 4, 5].map(async (n) => log.push(await later(n))));
    return [log, later().constructor === Promise];
  });
  await synctest(() => begun.send(1).then(() => sleep(1)), { seed: 1 });
  expect(await outside).toEqual([[1, 2, 3, 4, 5], true]);
});

test("errors and dumps keep their async frames", async () => {
  const outer = async (inner) => void (await inner());
  const nested = (fn) => () => outer(async () => (await later(true)) && (await fn()));
  const fail = () => {
    throw new Error("no");
  };
  const thrown = await synctest(nested(fail), { seed: 1 }).catch((error) => error);
  expect(thrown.stack).toMatch(/at (async )?outer/);
  const stuck = nested(() => go(nested(() => new Chan().recv())));
  await expect(synctest(stuck, { seed: 1 })).rejects.toThrow(
    /await goroutine 2.*outer.*chan receive.*outer/s,
  );
});

test.each([gosched, later])(
  "a loop that spins until a sleep ends is explored: %#",
  async (pause) => {
    async function spin() {
      let done = false;
      go(async () => {
        done = !(await sleep(1000));
      });
      while (!done) await pause();
    }
    expect(await explore(spin, { runs: 20 })).toMatchObject({ runs: 20 });
  },
);

test("so is one that polls a timer's channel", async () => {
  async function poll() {
    const late = after(100);
    while ((await select({ late }, { default: true })).case !== "late");
  }
  expect(await explore(poll, { runs: 5 })).toMatchObject({ runs: 5 });
});

describe("jitter", () => {
  test.each(Object.entries(timingBugs))("finds %s", async (_, { program, symptom }) => {
    const buggy = () => program(false);
    await explore(buggy, { runs: 30 });
    const { message, seed, order, cause } = await explore(buggy, { jitter: 100 }).catch((e) => e);
    expect(message).toMatch(symptom);
    expect(message).toContain("a timer fires early");
    await expect(synctest(buggy, { seed, order, jitter: 100 })).rejects.toThrow(cause.constructor);
    await explore(() => program(true), { jitter: 100, runs: 100 });
  });

  test("fires no timer late, or earlier than it allows", async () => {
    const times = new Set();
    const nap = (ms) => sleep(ms).then(() => ms === 100 && times.add(performance.now()));
    await explore(() => Promise.all([80, 95, 100].map(nap)), { jitter: 10, runs: 60 });
    expect([...times].sort((a, b) => a - b)).toEqual([95, 100]);
  });
});
