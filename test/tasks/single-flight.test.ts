import { background, ContextKey, SingleFlight, withCancel, withTimeout, withValue } from "gopark";
import { expect, test, vi } from "vitest";
import { bytesKeptPerRound } from "../support/memory.js";
import { expectNoLeaks, gate, pass, range, useVirtualTime } from "../support/services.js";
import { settle, track } from "../support/settle.js";

useVirtualTime();
expectNoLeaks();

test("callers of one key share one call, and nothing is cached", async () => {
  const flights = new SingleFlight();
  let calls = 0;
  const load = async () => ++calls;
  const results = await Promise.all(["a", "a", "b", "a"].map((key) => flights.do(key, load)));
  expect(results).toEqual([1, 1, 2, 1]);
  expect(await flights.do("a", load)).toBe(3);
});

test("every caller gets the error, and the next call starts afresh", async () => {
  const flights = new SingleFlight();
  const boom = new Error("boom");
  const load = () => {
    throw boom;
  };
  const results = await Promise.allSettled(range(3).map(() => flights.do("key", load)));
  expect(results.map(({ reason }) => reason)).toEqual([boom, boom, boom]);
  expect(await flights.do("key", () => "fine")).toBe("fine");
});

test("the call has the first caller's values, and survives that caller", async () => {
  const flights = new SingleFlight();
  const user = new ContextKey("user");
  const [first, leave] = withTimeout(withValue(background(), user, "ann"), 1e6);
  const loaded = gate();
  const load = (ctx) => loaded.then(() => [ctx.value(user), ctx.deadline(), ctx.err()]);
  const left = flights.do("key", load, first);
  const stayed = flights.do("key", load, withValue(background(), user, "bob"));
  await settle();
  leave();
  await expect(left).rejects.toBe(first.err());
  loaded.open();
  expect(await stayed).toEqual(["ann", undefined, undefined]);
});

test("once all have left, the call is cancelled and cannot disturb its successor", async () => {
  const flights = new SingleFlight();
  const [ctx, leave] = withCancel(background());
  const [stale, fresh] = [gate(), gate()];
  const load = vi.fn(() => stale);
  const left = Promise.allSettled(range(2).map(() => flights.do("key", load, ctx)));
  await settle();
  leave();
  expect(load.mock.calls[0][0].err()?.name).toBe("AbortError");
  const successor = flights.do("key", () => fresh);
  stale.fail(new Error("nobody is listening"));
  await settle();
  const joiner = flights.do("key", () => "a third call");
  fresh.open("fresh");
  expect(await Promise.all([successor, joiner])).toEqual(["fresh", "fresh"]);
  await left;
});

test("a call whose only caller left before it began never runs", async () => {
  const [ctx, leave] = withCancel(background());
  const load = vi.fn();
  const left = new SingleFlight().do("key", load, ctx);
  leave();
  await expect(left).rejects.toBe(ctx.err());
  await settle();
  expect(load).not.toHaveBeenCalled();
});

test("100,000 keys leave nothing behind", async () => {
  const flights = new SingleFlight();
  const [ctx] = withCancel(background());
  expect(await bytesKeptPerRound(100_000, () => flights.do({}, () => {}, ctx))).toBeLessThan(16);
});

test("after forget, callers share a new call, and the old one keeps its own", async () => {
  const flights = new SingleFlight();
  const [stale, fresh] = [gate(), gate()];
  const before = flights.do("key", () => stale);
  flights.forget("key");
  const after = flights.do("key", () => fresh);
  stale.open("stale");
  expect(await before).toBe("stale");
  const joiner = flights.do("key", () => "a third call");
  fresh.open("fresh");
  expect(await Promise.all([after, joiner])).toEqual(["fresh", "fresh"]);
});

test("at the timeout all callers reject and the key is forgotten, though the call goes on", async () => {
  const flights = new SingleFlight({ timeout: 100 });
  const hung = gate();
  const load = vi.fn(() => hung);
  const first = track(flights.do("key", load));
  await pass(60);
  const second = track(flights.do("key", load));
  await pass(40);
  const errors = [first.value, second.value, load.mock.calls[0][0].err()];
  expect(errors.map(({ name }) => name)).toEqual(Array(3).fill("TimeoutError"));
  expect(await flights.do("key", () => "fresh")).toBe("fresh");
  hung.open();
});
