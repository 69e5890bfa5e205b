import { background, Chan, select, stats, withCancel, withTimeout } from "gopark";
import { afterEach, expect, test, vi } from "vitest";
import { bytesKeptPerRound } from "../support/memory.js";
import { settle, track } from "../support/settle.js";

afterEach(() => vi.useRealTimers());

test("the choice among ready cases is uniform, wherever the idle ones stand", async () => {
  const ready = new Chan();
  ready.close();
  const idle = new Chan();
  const counts = { a: 0, b: 0, c: 0 };
  for (let i = 0; i < 30_000; i++)
    counts[(await select({ x: idle, y: idle, a: ready, b: ready, z: null, c: ready })).case]++;
  // The standard deviation is 82, so chance alone never gets near these bounds.
  for (const count of Object.values(counts)) expect(Math.abs(count - 10_000)).toBeLessThan(700);
});

test("exactly one case takes effect when two become ready in one tick", async () => {
  const [a, b] = [new Chan(1), new Chan(1)];
  const result = select({ a, b });
  b.trySend("b");
  a.trySend("a");
  expect(await result).toEqual({ case: "b", value: "b", ok: true });
  expect([a.len, b.len]).toEqual([1, 0]);
});

test("a select does not meet itself on one channel, but meets another", async () => {
  const ch = new Chan();
  const first = track(select({ give: ch.sendCase(1), take: ch, again: ch }));
  await settle();
  expect(first.state).toBe("pending");
  expect(await select([ch])).toEqual({ case: 0, value: 1, ok: true });
  await settle();
  expect(first.value).toEqual({ case: "give", value: undefined, ok: true });
  expect(ch.trySend(2)).toBe(false);
});

test("a context or a signal is an ordinary case, whose value is its error", async () => {
  const [ctx, cancel] = withCancel(background());
  const controller = new AbortController();
  const parked = [select({ ctx }), select([null, controller.signal]), select({ done: ctx.done() })];
  cancel();
  controller.abort("why");
  const expected = [
    { case: "ctx", value: ctx.err(), ok: false },
    { case: 1, value: expect.objectContaining({ name: "AbortError", cause: "why" }), ok: false },
    { case: "done", value: undefined, ok: false },
  ];
  expect(await Promise.all(parked)).toEqual(expected);
  expect(await select({ ctx })).toEqual(expected[0]);
});

test("a context given both as a case and as ctx rejects", async () => {
  const [ctx, cancel] = withCancel(background());
  const result = select({ ctx, done: ctx.done() }, { ctx });
  cancel();
  await expect(result).rejects.toBe(ctx.err());
});

test("blanks are never ready, and select({}) never settles", async () => {
  const blanks = track(select({ a: null, b: undefined, c: false, d: background() }));
  const empty = track(select({}));
  await settle();
  expect([blanks.state, empty.state]).toEqual(["pending", "pending"]);
});

test("timeout fires on time, loses to a ready case, and goes with the select", async () => {
  vi.useFakeTimers();
  const ch = new Chan(1);
  const result = track(select({ ch }, { timeout: 30 }));
  await vi.advanceTimersByTimeAsync(29);
  expect(result.state).toBe("pending");
  await vi.advanceTimersByTimeAsync(1);
  expect(result.value).toEqual({ case: "timeout", value: undefined, ok: false });
  expect((await select({ ch }, { timeout: 0 })).case).toBe("timeout");
  ch.trySend(1);
  expect((await select({ ch }, { timeout: 0 })).case).toBe("ch");
});

test("a bad case changes nothing, though an earlier one is ready", async () => {
  const ch = new Chan(1);
  ch.trySend(1);
  const { parked } = stats();
  await expect(select([ch, "bad"])).rejects.toThrow(TypeError);
  expect([ch.len, stats().parked]).toEqual([1, parked]);
});

test("readiness is judged after any abort listener that the select itself sets off", async () => {
  vi.useFakeTimers();
  const ch = new Chan(1);
  const [ctx] = withTimeout(background(), 10);
  ctx.signal.addEventListener("abort", () => ch.tryRecv());
  ch.trySend(1);
  vi.setSystemTime(Date.now() + 10);
  expect((await select({ ch, ctx })).case).toBe("ctx");
});

test("100,000 rounds against one live context and an idle channel keep the heap flat", async () => {
  const [ctx] = withCancel(background());
  const { signal } = new AbortController();
  const [busy, idle] = [new Chan(), new Chan()];
  const kept = await bytesKeptPerRound(100_000, () => {
    const result = select({ busy, idle, ctx, signal }, { timeout: 60_000 });
    busy.trySend(1);
    return result;
  });
  expect(kept).toBeLessThan(10);
});
