import { background, batches, Chan, withCancel } from "gopark";
import { expect, test, vi } from "vitest";
import { bytesKeptPerRound } from "../support/memory.js";
import { collect, expectNoLeaks, pass, range, useVirtualTime } from "../support/services.js";
import { settle, track } from "../support/settle.js";

useVirtualTime();
expectNoLeaks();

test("full batches go at once, and the remainder at the close", async () => {
  const values = [null, undefined, 0, false, new Error("data")];
  const got = await collect(batches(Chan.from(values), { size: 2, linger: 1000 }));
  expect(got).toEqual([values.slice(0, 2), values.slice(2, 4), values.slice(4)]);
});

test.each([100, 2 ** 31, 30 * 86_400_000])(
  "a linger of %d ms counts from the first value, and no batch is empty",
  async (linger) => {
    const ch = new Chan();
    const got = [];
    const done = collect(batches(ch, { size: 10, linger }), got);
    await pass(5000);
    expect(vi.getTimerCount()).toBe(0);
    await ch.send("a");
    await pass(linger - 1);
    await ch.send("b");
    await settle();
    expect(got).toEqual([]);
    await pass(1);
    expect(got).toEqual([["a", "b"]]);
    await pass(linger);
    ch.close();
    expect(await done).toEqual([["a", "b"]]);
  },
);

test("a linger of 0 takes what is there", async () => {
  const ch = new Chan(5);
  await ch.sendAll([1, 2]);
  expect((await batches(ch, { size: 5, linger: 0 }).next()).value).toEqual([1, 2]);
});

test("one batch may hold a million values", async () => {
  const ch = new Chan(Infinity);
  await ch.sendAll(range(1_000_000));
  ch.close();
  const got = await collect(batches(ch, { size: Infinity, linger: Infinity }));
  expect(got.map(({ length }) => length)).toEqual([1_000_000]);
});

test.each(["an error", "a cancellation"])("a begun batch comes before %s", async (ending) => {
  const controller = new AbortController();
  const ch = new Chan();
  const got = [];
  const done = collect(batches(ch, { size: 5, linger: 1000, ctx: controller.signal }), got);
  await ch.sendAll([1, 2]);
  ending === "an error" ? ch.close(new Error("e", { cause: "stop" })) : controller.abort("stop");
  await expect(done).rejects.toMatchObject({ cause: "stop" });
  expect(got).toEqual([[1, 2]]);
});

test("breaking out leaves the channel open and the rest in it", async () => {
  const ch = new Chan(5);
  await ch.sendAll([1, 2, 3]);
  for await (const _ of batches(ch, { size: 2, linger: 1000 })) break;
  await ch.send(4);
  expect(await ch.recvMany(5)).toEqual([3, 4]);
});

test.each([[[]], [[1]]])("leaving in mid-wait with %j in hand swallows nothing", async (held) => {
  const ch = new Chan(5);
  await ch.sendAll(held);
  const iterator = batches(ch, { size: 5, linger: 1000 });
  const pending = track(iterator.next());
  await settle();
  const left = iterator.return();
  ch.trySend(2);
  await left;
  await settle();
  expect([pending.value.value ?? [], ch.len]).toEqual([held, 1]);
});

test("100,000 batches under one live context leave a flat heap", async () => {
  const [ctx] = withCancel(background());
  const ch = new Chan(1);
  const iterator = batches(ch, { size: 1, linger: 1000, ctx });
  const round = () => Promise.all([iterator.next(), ch.send(1)]);
  expect(await bytesKeptPerRound(100_000, round)).toBeLessThan(16);
});
