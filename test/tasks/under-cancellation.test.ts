import { AsyncLocalStorage } from "node:async_hooks";
import {
  background,
  Chan,
  ErrGroup,
  GoPool,
  limit,
  retry,
  SingleFlight,
  stats,
  withCancel,
  withTimeout,
} from "gopark";
import { afterEach, expect, test, vi } from "vitest";
import { settle, track } from "../support/settle.js";

afterEach(() => vi.useRealTimers());

test.each([
  [
    "GoPool",
    (ctx, tasks, pool = new GoPool(1)) => Promise.all(tasks.map((task) => pool.run(task, ctx))),
  ],
  ["limit", (ctx, tasks) => limit(1, ctx).map(tasks, (task) => task())],
  [
    "ErrGroup",
    (ctx, tasks, group = new ErrGroup(ctx, { limit: 1 })) =>
      tasks.map((task) => group.go(task)) && group.wait(),
  ],
])(
  "%s does not start a waiting task whose deadline passed before its timer fired",
  async (_, runAll) => {
    vi.useFakeTimers({ now: 0, toFake: ["setTimeout", "clearTimeout", "Date"] });
    const [ctx] = withTimeout(background(), 20);
    const late = vi.fn();
    await expect(runAll(ctx, [() => vi.setSystemTime(60), late, late])).rejects.toThrow("deadline");
    await settle();
    expect(late).not.toHaveBeenCalled();
  },
);

test("a cancelled map delivers no more, though its tasks have all finished", async () => {
  const [ctx, cancel] = withCancel(background());
  const results = new GoPool(4).map([1, 2, 3], (n) => n, { ctx });
  await results.next().then(settle);
  cancel();
  await expect(results.next()).rejects.toBe(ctx.err());
});

test("map's tasks and the release of its source keep to the caller's async context", async () => {
  const storage = new AsyncLocalStorage();
  const seen = new Set();
  function* source() {
    try {
      for (;;) yield 1;
    } finally {
      seen.add(storage.getStore());
    }
  }
  const task = () => {
    seen.add(storage.getStore());
    storage.enterWith("a task's");
  };
  const results = storage.run("the caller's", () => new GoPool(4).map(source(), task));
  for (let i = 0; i < 2000; i++) await results.next();
  await storage.run("the consumer's", () => results.return());
  storage.disable();
  expect([...seen]).toEqual(["the caller's"]);
});

test("a map under way takes up the slots of a resize", async () => {
  const [pool, gate] = [new GoPool(1), new Chan()];
  const results = pool.map(Array(20), () => gate.recv());
  results.next();
  await settle();
  pool.resize(8);
  await settle();
  expect(pool.running).toBe(8);
  gate.close();
  await results.return();
});

test("retry ends with its context while onError is pending", async () => {
  const [ctx, cancel] = withCancel(background());
  const call = track(
    retry(() => Promise.reject("why"), { ctx, baseMs: 0, onError: () => new Promise(() => {}) }),
  );
  await settle();
  cancel();
  await settle();
  expect(call).toEqual({ state: "rejected", value: ctx.err() });
});

test("cancelling 20,000 nested flights needs no stack", async () => {
  const flights = new SingleFlight();
  const { parked } = stats();
  const [ctx, cancel] = withCancel(background());
  const descend = (depth, outer) =>
    flights.do(
      depth,
      (inner) => (depth ? descend(depth - 1, inner) : new Chan().recv(inner)),
      outer,
    );
  track(descend(20_000, ctx));
  await settle();
  cancel();
  expect(stats().parked).toBe(parked);
});
