import { AsyncLocalStorage } from "node:async_hooks";
import { Batcher, background, PoolClosedError, PoolFullError, sleep, withCancel } from "gopark";
import { synctest } from "gopark/testing";
import { describe, expect, test } from "vitest";
import { expectNoLeaks, gate, pass, range, useVirtualTime } from "../support/services.js";
import { settle, track } from "../support/settle.js";

expectNoLeaks();

/** Each batch takes 10 ms, and is logged with the time at which it began. */
function logging(options) {
  const log = [];
  const batcher = new Batcher(async (items) => {
    log.push([Date.now(), ...items]);
    await sleep(10);
    return items.map((item) => item * 10);
  }, options);
  return { log, batcher, add: (item, ctx?) => track(batcher.add(item, ctx)) };
}

describe("over time", () => {
  useVirtualTime();

  test("a batch goes when it is full, or when its oldest item has lingered", async () => {
    const { log, add } = logging({ size: 3, linger: 100 });
    const results = range(4).map((i) => add(i));
    await pass(60);
    results.push(add(4));
    await pass(60);
    add(5);
    await pass(200);
    expect(log).toEqual([
      [0, 0, 1, 2],
      [100, 3, 4],
      [220, 5],
    ]);
    expect(results.map(({ value }) => value)).toEqual([0, 10, 20, 30, 40]);
  });

  test.each([
    [1, [0, 10, 20]],
    [2, [0, 0, 10]],
  ])("with a concurrency of %d, batches begin at %j", async (concurrency, times) => {
    const { log, add } = logging({ size: 2, linger: 0, concurrency });
    for (const i of range(5)) add(i);
    await pass(30);
    expect(log).toEqual([
      [times[0], 0, 1],
      [times[1], 2, 3],
      [times[2], 4],
    ]);
  });

  test("a cancelled item is left out before its batch starts, and gets its result after", async () => {
    const { log, add } = logging({ size: 5, linger: 100 });
    const [[early, cancelEarly], [late, cancelLate]] = range(2).map(() => withCancel(background()));
    const left = add(1, early);
    await pass(50);
    const kept = add(2, late);
    cancelEarly();
    await pass(105);
    cancelLate();
    await pass(5);
    expect([log, left.value, kept.value]).toEqual([[[150, 2]], early.err(), 20]);
  });

  test("maxWaiting counts the items that no free slot could take", async () => {
    const { add } = logging({ size: 2, linger: 0, maxWaiting: 1 });
    const results = range(4).map((i) => add(i));
    await settle();
    results.push(add(4));
    await pass(20);
    expect(results.map(({ value }) => value)).toEqual([
      0,
      10,
      20,
      expect.any(PoolFullError),
      expect.any(PoolFullError),
    ]);
  });

  test("close flushes at once, waits for every batch, and refuses more", async () => {
    const { log, add, batcher } = logging({ size: 2, linger: 1000 });
    for (const i of range(3)) add(i);
    const closing = track(batcher.close());
    await expect(batcher.add(9)).rejects.toThrow(PoolClosedError);
    await pass(19);
    expect(closing.state).toBe("pending");
    await pass(1);
    expect([closing.state, log]).toEqual([
      "resolved",
      [
        [0, 0, 1],
        [10, 2],
      ],
    ]);
  });

  test("a close that is given up rejects the items that are in no batch", async () => {
    const { add, batcher } = logging({ size: 1, linger: 1000 });
    const results = [add(1), add(2)];
    const [ctx, cancel] = withCancel(background());
    results.push(track(batcher.close(ctx)));
    await pass(5);
    cancel();
    await pass(5);
    expect(results.map(({ value }) => value)).toEqual([10, ctx.err(), ctx.err()]);
  });
});

const boom = new Error("boom");

test.each([
  ["an Error fails its item alone", () => [1, boom], [1, boom]],
  ["nothing resolves every item", () => {}, [undefined, undefined]],
  ["a throw fails the batch", () => Promise.reject(boom), [boom, boom]],
  [
    "so does a wrong length",
    () => [1],
    Array(2).fill(
      new TypeError(
        "fn must return one result for each of its 2 items, or nothing, got an array of 1",
      ),
    ),
  ],
  ["and what is no array", () => "ab", Array(2).fill(expect.any(TypeError))],
  ["fn may use up its items", (items) => items.splice(0), ["a", "b"]],
])("%s", async (_, fn, expected) => {
  const batcher = new Batcher(fn, { size: 2, linger: Infinity });
  const results = ["a", "b"].map((item) => track(batcher.add(item)));
  await settle();
  expect(results.map(({ value }) => value)).toEqual(expected);
});

test("fn has neither a caller's async context nor its ctx", async () => {
  const storage = new AsyncLocalStorage();
  const seen = [];
  const fn = (_, ctx) => {
    seen.push([storage.getStore(), ctx]);
    storage.enterWith("a batch's");
  };
  const batcher = storage.run("its maker's", () => new Batcher(fn, { size: 1, linger: 0 }));
  const [ctx] = withCancel(background());
  await Promise.all(range(3).map((i) => storage.run("a caller's", () => batcher.add(i, ctx))));
  storage.disable();
  expect(seen).toEqual(Array(3).fill(["its maker's", background()]));
});

test("a dump names a blocked add", async () => {
  const done = gate();
  const batcher = () => new Batcher(() => done, { size: 2, linger: Infinity });
  const [ctx, cancel] = withCancel(background());
  await expect(synctest(() => batcher().add(1, ctx))).rejects.toThrow(/\[Batcher\.add/);
  cancel();
});
