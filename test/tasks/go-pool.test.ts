import {
  background,
  Chan,
  GoPool,
  gosched,
  PoolClosedError,
  PoolFullError,
  sleep,
  stats,
  withCancel,
} from "gopark";
import { afterEach, describe, expect, test } from "vitest";
import { settle, track } from "../support/settle.js";

const range = (length) => Array.from({ length }, (_, i) => i);
const counts = ({ running, waiting }) => [running, waiting];

async function collect(iterable, into = []) {
  for await (const value of iterable) into.push(value);
  return into;
}

afterEach(async () => {
  await settle();
  expect(stats()).toMatchObject({ goroutines: 0, parked: 0 });
});

test.each([1, 7, 300, 5000, Infinity])(
  "a pool of %d starts tasks in order, and never too many",
  async (size) => {
    const pool = new GoPool(size);
    const order = [];
    let [active, peak] = [0, 0];
    const task = (i) => async () => {
      order.push(i);
      peak = Math.max(peak, ++active);
      for (let turn = i % 3; turn >= 0; turn--) await gosched();
      active--;
      return i;
    };
    expect(await Promise.all(range(10_000).map((i) => pool.run(task(i))))).toEqual(range(10_000));
    expect(order).toEqual(range(10_000));
    expect(peak).toBeLessThanOrEqual(size);
  },
);

test("a cancelled waiting task leaves at once; a started one keeps its slot and its result", async () => {
  const [pool, gate] = [new GoPool(1), new Chan()];
  const [ctx, cancel] = withCancel(background());
  const started = pool.run((given) => gate.recv().then(() => given.err()), ctx);
  const waiting = pool.run(() => expect.unreachable(), ctx);
  cancel();
  expect(counts(pool)).toEqual([1, 0]);
  await expect(waiting).rejects.toBe(ctx.err());
  gate.close();
  expect([await started, ...counts(pool)]).toEqual([ctx.err(), 0, 0]);
});

test("beyond maxWaiting, run rejects and tryRun gives undefined", async () => {
  const pool = new GoPool(1, { maxWaiting: 1 });
  const accepted = [pool.run(() => 1), pool.tryRun(() => 2)];
  expect(pool.tryRun(() => 3)).toBeUndefined();
  await expect(pool.run(() => 3)).rejects.toThrow(PoolFullError);
  expect(await Promise.all(accepted)).toEqual([1, 2]);
});

test("resize admits at once, and shrinks as tasks end", async () => {
  const [pool, gate] = [new GoPool(1), new Chan()];
  for (const _ of range(5)) pool.run(() => gate.recv());
  pool.resize(3);
  expect([pool.size, ...counts(pool)]).toEqual([3, 3, 2]);
  pool.resize(1);
  await gate.send(1);
  await settle();
  expect(counts(pool)).toEqual([2, 2]);
  gate.close();
});

test("close refuses new work and drains the rest", async () => {
  const done = [];
  const pool = new GoPool(1);
  {
    await using _ = pool;
    for (const i of range(3)) pool.run(() => gosched().then(() => done.push(i)));
  }
  expect(done).toEqual([0, 1, 2]);
  await expect(pool.run(() => {})).rejects.toThrow(PoolClosedError);
});

test.each(["before", "during"])(
  "if ctx ends %s close, waiting tasks reject and the pool stays closed",
  async (when) => {
    const [pool, gate] = [new GoPool(1), new Chan()];
    const [ctx, cancel] = withCancel(background());
    const tasks = [pool.run(() => gate.recv()), pool.run(() => {})].map(track);
    if (when === "before") cancel();
    const closing = pool.close(ctx);
    cancel();
    gate.close();
    await expect(closing).rejects.toBe(ctx.err());
    await expect(pool.run(() => {})).rejects.toThrow(PoolClosedError);
    await settle();
    expect(tasks).toEqual([{ state: "resolved" }, { state: "rejected", value: ctx.err() }]);
  },
);

describe("map", () => {
  function counted() {
    const source = { pulled: 0, released: false };
    source[Symbol.iterator] = function* () {
      try {
        for (;;) yield source.pulled++;
      } finally {
        source.released = true;
      }
    };
    return source;
  }

  test.each([
    [true, [0, 1, 2]],
    [false, [2, 1, 0]],
  ])("with ordered %s it gives %j", async (ordered, expected) => {
    const gates = range(3).map(() => new Chan());
    const results = collect(
      new GoPool(3).map(range(3), (i) => gates[i].recv().then(() => i), { ordered }),
    );
    for (const gate of gates.toReversed()) await gate.send(1).then(settle);
    expect(await results).toEqual(expected);
  });

  test("it pulls lazily, and holds at most twice the size while the consumer or the first item lags", async () => {
    const [source, gate] = [counted(), new Chan()];
    const results = new GoPool(3, { maxWaiting: 0 }).map(source, (i) =>
      i === 0 ? gate.recv() : i,
    );
    await settle();
    expect(source.pulled).toBe(0);
    const first = results.next();
    await settle();
    expect(source.pulled).toBe(6);
    gate.close();
    await first.then(settle);
    expect(source.pulled).toBeLessThanOrEqual(7);
    for (const _ of range(5)) await results.next().then(settle);
    expect(source.pulled).toBeGreaterThan(6);
    expect(source.pulled).toBeLessThanOrEqual(12);
    await results.return();
    expect(source.released).toBe(true);
  });

  test.each(["error", "break", "cancel"])(
    "on %s it cancels the rest and waits for them",
    async (how) => {
      const [source, pool] = [counted(), new GoPool(3)];
      const [ctx, cancel] = withCancel(background());
      const fail = new Chan();
      let unfinished = 0;
      const task = async (i, taskCtx) => {
        if (i === 0) return;
        if (i === 1 && how === "error") throw await fail.recv();
        unfinished++;
        await taskCtx.done().recv().then(settle);
        unfinished--;
      };
      const consume = async () => {
        for await (const _ of pool.map(source, task, { ctx })) {
          await settle();
          if (how === "break") return "left";
          how === "cancel" ? cancel() : await fail.send("failed");
        }
      };
      expect(await consume().catch((error) => error)).toBe(
        { error: "failed", break: "left", cancel: undefined }[how] ?? ctx.err(),
      );
      expect([unfinished, source.released, ...counts(pool)]).toEqual([0, true, 0, 0]);
    },
  );

  test("a source's error is not mistaken for its end, nor is a task that throws undefined", async () => {
    async function* broken() {
      yield 1;
      await settle();
      throw "broken";
    }
    const got = [];
    await expect(
      collect(
        new GoPool(2).map(broken(), (i) => i),
        got,
      ),
    ).rejects.toBe("broken");
    expect(got).toEqual([1]);
    await expect(collect(new GoPool(2).map([1], () => Promise.reject()))).rejects.toThrow(
      "undefined",
    );
  });

  test.each([true, false])(
    "with ordered %s, all that a failing source gave is delivered",
    async (ordered) => {
      const rows = new Chan(10);
      await rows.sendAll(range(6));
      rows.close("broken");
      const got = [];
      const results = new GoPool(4).map(rows, (i, ctx) => sleep(1, ctx).then(() => i), { ordered });
      await expect(collect(results, got)).rejects.toBe("broken");
      expect(got.toSorted()).toEqual(range(6));
    },
  );

  test.each([
    [true, [0, 1]],
    [false, [3, 0, 1]],
  ])("with ordered %s, a failure comes after %j, which succeeded", async (ordered, expected) => {
    const task = async (i, ctx) => {
      if (i === 2) throw await settle().then(() => "failed");
      if (i !== 3) await ctx.done().recv();
      if (i === 4) throw ctx.err();
      return i;
    };
    const got = [];
    await expect(collect(new GoPool(5).map(range(5), task, { ordered }), got)).rejects.toBe(
      "failed",
    );
    expect(got).toEqual(expected);
  });

  test("the ctx of its tasks ends when the source's failure is delivered", async () => {
    const [rows, contexts] = [new Chan(1), []];
    rows.trySend(1);
    rows.close("broken");
    await expect(
      collect(
        new GoPool(1).map(rows, (_, ctx) => ctx),
        contexts,
      ),
    ).rejects.toBe("broken");
    expect(contexts[0].err()?.name).toBe("AbortError");
  });

  test("a pool that closes costs the source no item, and what was pulled is delivered", async () => {
    const [source, pool, got] = [counted(), new GoPool(2), []];
    const results = pool.map(source, (i) => i);
    got.push((await results.next()).value);
    await pool.close();
    await expect(collect(results, got)).rejects.toThrow(PoolClosedError);
    expect(got).toEqual(range(source.pulled));
  });

  test("leaving while the source is silent neither hangs nor swallows its next value", async () => {
    const ch = new Chan(1);
    ch.trySend(1);
    for await (const _ of new GoPool(2).map(ch, (i) => sleep(1).then(() => i))) break;
    ch.trySend(2);
    expect(ch.len).toBe(1);
  });

  test("it can be left before it begins, and handles an empty source", async () => {
    const unused = new GoPool(1).map([1], () => expect.unreachable());
    expect([await unused.return(), await unused.next()]).toEqual([{ done: true }, { done: true }]);
    expect(await collect(new GoPool(1).map([], String))).toEqual([]);
  });
});
