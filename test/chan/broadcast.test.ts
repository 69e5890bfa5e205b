import { getEventListeners } from "node:events";
import {
  Broadcast,
  background,
  CanceledError,
  Chan,
  LaggedError,
  select,
  withCancel,
} from "gopark";
import { describe, expect, test } from "vitest";
import { bytesKeptPerRound } from "../support/memory.js";
import { collect, expectNoLeaks, range } from "../support/services.js";
import { settle } from "../support/settle.js";

expectNoLeaks();

function publishAll(broadcast, values) {
  for (const value of values) broadcast.publish(value);
}

describe.each([
  ["dropOldest", [3, 4]],
  ["dropNewest", [0, 1]],
])("with %s", (overflow, kept) => {
  test("every way of sending succeeds at once, and the losses are counted", async () => {
    const ch = new Chan(2, { overflow });
    await ch.sendAll([0, 1]);
    await ch.send(2);
    expect(ch.trySend(3)).toBe(true);
    expect((await select([ch.sendCase(4)], { default: true })).case).toBe(0);
    ch.close();
    expect(() => ch.trySend(5)).toThrow("send on closed channel");
    expect([await collect(ch), ch.dropped]).toEqual([kept, 3]);
  });

  test("a slow subscriber stays, and holds up no other", async () => {
    const broadcast = new Broadcast();
    const [slow, roomy] = [broadcast.subscribe({ capacity: 2, overflow }), broadcast.subscribe()];
    publishAll(broadcast, range(5));
    expect(broadcast.size).toBe(2);
    broadcast.close();
    expect([await collect(slow), slow.dropped]).toEqual([kept, 3]);
    expect([await collect(roomy), roomy.dropped]).toEqual([range(5), 0]);
  });
});

test("by default, one that falls behind gets what it had buffered and then a LaggedError", async () => {
  const broadcast = new Broadcast();
  const { signal } = new AbortController();
  const slow = broadcast.subscribe({ ctx: signal });
  publishAll(broadcast, range(2000));
  expect([broadcast.size, getEventListeners(signal, "abort")]).toEqual([0, []]);
  const got = [];
  await expect(collect(slow, got)).rejects.toBeInstanceOf(LaggedError);
  expect(got).toEqual(range(1024));
});

test.each([
  [0, 9, []],
  [3, 9, [2, 3, 4]],
  [3, 2, [3, 4]],
  [Infinity, 9, range(5)],
])("a replay of %d into a capacity of %d begins with %j", async (replay, capacity, expected) => {
  const broadcast = new Broadcast({ replay });
  publishAll(broadcast, range(5));
  const early = broadcast.subscribe({ capacity });
  broadcast.close("failed");
  for (const subscription of [early, broadcast.subscribe({ capacity })]) {
    const got = [];
    await expect(collect(subscription, got)).rejects.toBe("failed");
    expect([got, subscription.dropped, broadcast.size]).toEqual([expected, 0, 0]);
  }
});

test.each(["cancelled", "disposed of"])(
  "a subscription that is %s delivers what it has",
  async (how) => {
    const [ctx, cancel] = withCancel(background());
    const broadcast = new Broadcast();
    const subscription = broadcast.subscribe({ ctx });
    broadcast.publish(1);
    how === "cancelled" ? cancel() : subscription[Symbol.dispose]();
    broadcast.publish(2);
    const got = [];
    await expect(collect(subscription, got)).rejects.toBeInstanceOf(CanceledError);
    expect([got, broadcast.size]).toEqual([[1], 0]);
  },
);

test("a context that has ended subscribes to nothing", async () => {
  const broadcast = new Broadcast({ replay: 1 });
  broadcast.publish(1);
  const ctx = AbortSignal.abort();
  await expect(broadcast.subscribe({ ctx }).recv()).rejects.toBe(ctx.reason);
  expect(broadcast.size).toBe(0);
});

test("one select on two subscriptions takes one value, and leaves the other", async () => {
  const broadcast = new Broadcast();
  const both = [broadcast.subscribe(), broadcast.subscribe()];
  const selecting = select(both);
  await settle();
  broadcast.publish("news");
  expect(await selecting).toEqual({ case: 0, value: "news", ok: true });
  expect(both.map(({ len }) => len)).toEqual([0, 1]);
});

test("subscriptions that have ended leave nothing behind", async () => {
  const [ctx] = withCancel(background());
  const broadcast = new Broadcast({ replay: 1 });
  const kept = await bytesKeptPerRound(20_000, () => {
    using _ = broadcast.subscribe({ ctx });
    broadcast.publish({});
  });
  expect(kept).toBeLessThan(32);
});
