import { background, Chan, go, Panic, select, withCancel } from "gopark";
import { describe, expect, test } from "vitest";
import { settle, track } from "../support/settle.js";

const receivers = {
  recv: (ch) => ch.recv(),
  recvOk: async (ch) => (await ch.recvOk())[0],
  recvMany: async (ch) => (await ch.recvMany(1))[0],
  values: async (ch) => (await ch.values().next()).value,
  select: async (ch) => (await select({ ch })).value,
  async tryRecv(ch) {
    await settle();
    return ch.tryRecv()[0];
  },
};

describe.each(Object.entries(receivers))("through %s", (_, receive) => {
  test.each([null, undefined, 0, false, "", NaN, new Error("data"), {}])(
    "%o arrives as data",
    async (value) => {
      for (const capacity of [0, 1]) {
        const ch = new Chan(capacity);
        const parkedFirst = receive(ch);
        await ch.send(value);
        expect(await parkedFirst).toBe(value);
        const sentFirst = ch.send(value);
        expect(await receive(ch)).toBe(value);
        await sentFirst;
      }
    },
  );

  test("a close error comes after the buffer, and reaches those already parked", async () => {
    const error = new Error("broken");
    const [buffered, empty] = [new Chan(1), new Chan()];
    buffered.trySend("last");
    buffered.close(error);
    expect(await receive(buffered)).toBe("last");
    await expect(receive(buffered)).rejects.toBe(error);
    const parked = receive(empty);
    empty.close(error);
    await expect(parked).rejects.toBe(error);
  });
});

test("undefined is told from the end", async () => {
  const ch = new Chan(4);
  await ch.sendAll([undefined, undefined, undefined, undefined]);
  ch.close();
  const all = async () => [
    await ch.recvOk(),
    await ch.recvMany(1),
    await ch.values().next(),
    await select([ch]),
  ];
  expect(await all()).toEqual([
    [undefined, true],
    [undefined],
    { done: false },
    { case: 0, ok: true },
  ]);
  expect(await all()).toEqual([[undefined, false], [], { done: true }, { case: 0, ok: false }]);
});

test("with capacity 1, three sends and a close: one arrives and two panic", async () => {
  const ch = new Chan(1);
  const sends = [1, 2, 3].map((value) => track(ch.send(value)));
  ch.close();
  await settle();
  expect(sends.map(({ value }) => value instanceof Panic)).toEqual([false, true, true]);
  expect([await ch.recv(), await ch.recv()]).toEqual([1, undefined]);
});

test("the nil channel is never ready", async () => {
  const nil = Chan.nil();
  expect([nil.trySend(1), nil.tryRecv(), nil.len, nil.cap]).toEqual([false, undefined, 0, 0]);
  expect((await select([nil, nil.sendCase(1)], { default: true })).case).toBe("default");
});

test("a huge or unbounded capacity costs nothing until it is used", async () => {
  for (const capacity of [Number.MAX_SAFE_INTEGER, Infinity]) {
    const ch = new Chan(capacity);
    const values = Array.from({ length: 100_000 }, (_, i) => i);
    await ch.sendAll(values);
    expect([ch.len, ch.cap]).toEqual([100_000, capacity]);
    expect(await ch.recvMany(Infinity)).toEqual(values);
  }
});

test("recvMany takes up to max, from the buffer and then from parked senders", async () => {
  const ch = new Chan(2);
  for (const value of [1, 2, 3, 4, 5]) ch.send(value);
  expect([await ch.recvMany(4), await ch.recvMany(4)]).toEqual([[1, 2, 3, 4], [5]]);
});

test.each([0, 1, 7, 5000])(
  "sendAll and recvMany keep the order at capacity %i",
  async (capacity) => {
    const values = Array.from({ length: 12_000 }, (_, i) => i);
    const ch = new Chan(capacity);
    go(() =>
      ch
        .sendAll(values)
        .then(() => ch.sendAll(values.values()))
        .then(() => ch.close()),
    );
    const got = [];
    for (let batch = await ch.recvMany(999); batch.length > 0; batch = await ch.recvMany(999))
      got.push(...batch);
    expect(got.join()).toBe([...values, ...values].join());
  },
);

test("sendAll sends what fits before it returns, from any iterable", async () => {
  const [ch, values] = [new Chan(3), new Set([1, 2, 3])];
  await new Promise(setImmediate);
  const sent = ch.sendAll(values);
  values.clear();
  ch.close();
  await sent;
  expect(await ch.recvMany(3)).toEqual([1, 2, 3]);
});

test("a sendAll that fails has sent a prefix, and releases its iterator", async () => {
  let released = false;
  function* count() {
    try {
      for (let i = 0; ; i++) yield i;
    } finally {
      released = true;
    }
  }
  const [ctx, cancel] = withCancel(background());
  const ch = new Chan(3);
  const sending = ch.sendAll(count(), ctx);
  await settle();
  cancel();
  await expect(sending).rejects.toBe(ctx.err());
  expect([await ch.recvMany(9), released]).toEqual([[0, 1, 2], true]);
  await expect(ch.sendAll([1, 2, Promise.resolve(), 4])).rejects.toThrow(TypeError);
  expect(await ch.recvMany(9)).toEqual([1, 2]);
});

test("leaving a loop, even mid-wait, neither closes the channel nor swallows a value", async () => {
  const ch = new Chan(2);
  await ch.sendAll([1, 2]);
  for await (const _ of ch) break;
  const iterator = ch.values();
  expect(await iterator.next()).toEqual({ value: 2, done: false });
  const pending = [iterator.next(), iterator.next()];
  iterator.return();
  ch.trySend(3);
  expect(await Promise.all([...pending, iterator.next()])).toEqual(Array(3).fill({ done: true }));
  expect(ch.tryRecv()).toEqual([3, true]);
});

test("a channel or a context refuses to be cloned into an empty object", () => {
  for (const thing of [new Chan(), background()])
    expect(() => structuredClone({ thing })).toThrow(/cloned/);
});

test("close(null), as from a Node callback, is a clean close", async () => {
  const ch = new Chan();
  ch.close(null);
  expect(await ch.recvOk()).toEqual([undefined, false]);
});
