import { AsyncLocalStorage } from "node:async_hooks";
import { runInNewContext } from "node:vm";
import { background, batches, CanceledError, Chan, merge, select, withCancel } from "gopark";
import { describe, expect, test } from "vitest";
import { bytesKeptPerRound } from "../support/memory.js";
import { collect, expectNoLeaks, gate, range } from "../support/services.js";
import { settle, track } from "../support/settle.js";

expectNoLeaks();

const boom = new Error("boom");
const oddValues = [null, undefined, 0, false, boom];

function counting() {
  const seen = { pulled: 0, released: 0 };
  function* source() {
    try {
      for (;;) yield seen.pulled++;
    } finally {
      seen.released++;
    }
  }
  return [source(), seen];
}

test("any value travels, from every kind of source", async () => {
  async function* generate() {
    yield* oddValues;
  }
  for (const source of [oddValues, new Set(oddValues), generate(), Chan.from(oddValues)]) {
    expect(await collect(Chan.from(source))).toEqual(oddValues);
  }
  for (const value of oddValues) {
    expect(await collect(Chan.from(Promise.resolve(value)))).toEqual([value]);
  }
});

test("a source that is both a promise and an async iterable is iterated", async () => {
  const pages = Object.assign(Promise.resolve("first page"), {
    [Symbol.asyncIterator]: () => Chan.from([1, 2]).values(),
  });
  expect(await collect(Chan.from(pages))).toEqual([1, 2]);
});

test("a promise becomes a case that loses nothing when another wins", async () => {
  const answer = gate();
  const ch = Chan.from(answer);
  expect((await select({ ch }, { default: true })).case).toBe("default");
  answer.open(42);
  expect(await select({ ch })).toEqual({ case: "ch", value: 42, ok: true });
});

test.each([0, 3])("with a capacity of %d it pulls one value ahead", async (capacity) => {
  const [source, seen] = counting();
  const [ctx, cancel] = withCancel(background());
  const ch = Chan.from(source, { capacity, ctx });
  await settle();
  expect(seen).toEqual({ pulled: capacity + 1, released: 0 });
  cancel();
  await settle();
  expect(seen).toEqual({ pulled: capacity + 1, released: 1 });
  const got = [];
  await expect(collect(ch, got)).rejects.toBe(ctx.err());
  expect(got).toEqual(range(capacity + 1));
  expect(new Chan().tryRecv()).toBeUndefined();
});

test.each([boom, undefined])("a source that throws %s fails after its values", async (thrown) => {
  function* source() {
    yield* [1, 2];
    throw thrown;
  }
  const got = [];
  await expect(collect(Chan.from(source(), { capacity: 5 }), got)).rejects.toThrow(
    thrown ?? "failed with undefined",
  );
  expect(got).toEqual([1, 2]);
});

test("a promise's rejection is reported by the channel, and never as unhandled", async () => {
  const ch = Chan.from(Promise.reject(boom));
  const cancelled = Chan.from(Promise.reject(boom), { ctx: AbortSignal.abort("stop") });
  await settle();
  await expect(ch.recv()).rejects.toBe(boom);
  await expect(cancelled.recv()).rejects.toMatchObject({ name: "AbortError", cause: "stop" });
});

test("a context that has ended pulls nothing", async () => {
  const [source, seen] = counting();
  await expect(Chan.from(source, { ctx: AbortSignal.abort("stop") }).recv()).rejects.toMatchObject({
    name: "AbortError",
    cause: "stop",
  });
  expect(seen.pulled).toBe(0);
});

test("cancelling does not wait for a silent source, which is released when it wakes", async () => {
  const [ctx, cancel] = withCancel(background());
  const silence = gate();
  let released = false;
  async function* source() {
    try {
      yield await silence;
    } finally {
      released = true;
    }
  }
  const ch = Chan.from(source(), { ctx });
  await settle();
  cancel();
  await expect(ch.recv()).rejects.toBe(ctx.err());
  silence.open();
  await settle();
  expect(released).toBe(true);
});

test.each([
  ["a channel", (ch) => ch],
  ["its iterator", (ch) => ch.values()],
  ["its batches", (ch) => batches(ch, { size: 2, linger: Infinity })],
])("from %s, a send and a cancellation in one tick lose nothing", async (_, wrap) => {
  for (const sendFirst of [true, false]) {
    const [ctx, cancel] = withCancel(background());
    const input = new Chan(1);
    const got = [];
    const result = track(collect(Chan.from(wrap(input), { ctx }), got));
    await settle();
    if (!sendFirst) cancel();
    input.trySend("value");
    cancel();
    await settle();
    expect([got.flat(), input.len]).toEqual(sendFirst ? [["value"], 0] : [[], 1]);
    expect(result.value).toBe(ctx.err());
  }
});

test("the source is released in its owner's async context, not the canceller's", async () => {
  const storage = new AsyncLocalStorage();
  const [ctx, cancel] = withCancel(background());
  let store: unknown;
  const iterator = {
    next: () => gate(),
    return() {
      store = storage.getStore();
    },
  };
  storage.run("owner", () => Chan.from({ [Symbol.asyncIterator]: () => iterator }, { ctx }));
  await settle();
  storage.run("canceller", cancel);
  await settle();
  storage.disable();
  expect(store).toBe("owner");
});

test("an endless source with an endless buffer lets the event loop turn", async () => {
  const [source, seen] = counting();
  const [ctx, cancel] = withCancel(background());
  const ch = Chan.from(source, { capacity: Infinity, ctx });
  await ch.recv();
  setImmediate(cancel);
  await settle();
  expect(seen).toEqual({ pulled: ch.len + 1, released: 1 });
});

test("channels that have ended leave nothing on a long-lived context", async () => {
  const [ctx] = withCancel(background());
  expect(await bytesKeptPerRound(50_000, () => collect(Chan.from([1], { ctx })))).toBeLessThan(32);
});

test.each([
  ["Chan.from", (input) => Chan.from(input)],
  ["merge", (input) => merge([input])],
])("disposing of %s delivers what it took, fails, and leaves the rest", async (_, wrap) => {
  const input = new Chan(3);
  await input.sendAll([1, 2, 3]);
  const ch = wrap(input);
  await settle();
  ch[Symbol.dispose]();
  ch[Symbol.dispose]();
  const got = [];
  await expect(collect(ch, got)).rejects.toBeInstanceOf(CanceledError);
  expect([got, await input.recvMany(5)]).toEqual([[1], [2, 3]]);
});

test.each([[[1]], [Promise.resolve(1)]])(
  "disposing after the end of %o changes nothing",
  async (source) => {
    const ch = Chan.from(source, { capacity: 1 });
    await settle();
    ch[Symbol.dispose]();
    expect([ch.len, await collect(ch)]).toEqual([1, [1]]);
  },
);

test.each(["cancelled", "disposed of"])("a promise's channel that is %s stays so", async (how) => {
  const [ctx, cancel] = withCancel(background());
  const answer = gate();
  const [ch, other] = [Chan.from(answer, { ctx }), Chan.from(answer)];
  const [waiting, unaffected] = [ch.recv(), collect(other)];
  how === "cancelled" ? cancel() : ch[Symbol.dispose]();
  answer.open(42);
  await expect(waiting).rejects.toBeInstanceOf(CanceledError);
  expect(await unaffected).toEqual([42]);
  await expect(ch.recv()).rejects.toBeInstanceOf(CanceledError);
});

test("of the receivers that wait for a promise, the first gets its value", async () => {
  const answer = gate();
  const ch = Chan.from(answer);
  const receives = Promise.all([ch.recvOk(), ch.recvOk()]);
  await select([ch], { timeout: 1 });
  answer.open(42);
  expect(await receives).toEqual([
    [42, true],
    [undefined, false],
  ]);
});

describe.each([
  ["a promise", () => new Promise(() => {})],
  ["another thenable", () => runInNewContext("new Promise(() => {})")],
])("a loop that selects on %s which never settles", (_, create) => {
  const [lasting] = withCancel(background());
  test.each([
    ["no ctx", () => undefined],
    ["a long-lived ctx", () => lasting],
    ["a fresh ctx", () => withCancel(background())[0]],
  ])("keeps nothing, given %s", async (_, context) => {
    const [shutdown, jobs] = [create(), new Chan()];
    const kept = await bytesKeptPerRound(10_000, () => {
      const selecting = select([jobs, Chan.from(shutdown, { ctx: context() })]);
      jobs.trySend(1);
      return selecting;
    });
    expect(kept).toBeLessThan(50);
  });
});

test("a promise that has settled is seen beside a case that is always ready", async () => {
  const [shutdown, jobs] = [Promise.resolve(), Chan.from(range(200), { capacity: 200 })];
  await settle();
  while ((await select({ jobs, stop: Chan.from(shutdown) })).case === "jobs" && jobs.len > 0);
  expect(jobs.len).toBeGreaterThan(0);
});

test("a lazy thenable runs again for a later channel", async () => {
  let runs = 0;
  // biome-ignore lint/suspicious/noThenProperty: as in a query builder
  const query = { then: (resolve) => resolve(++runs) };
  expect([await Chan.from(query).recv(), await Chan.from(query).recv()]).toEqual([1, 2]);
});
