import { getEventListeners } from "node:events";
import { createRequire } from "node:module";
import {
  background,
  Chan,
  ContextKey,
  ErrGroup,
  GoPool,
  go,
  isCancellation,
  select,
  sleep,
  todo,
  withCancel,
  withDeadline,
  withoutCancel,
  withSignal,
  withTimeout,
  withValue,
} from "gopark";
import { describe, expect, test } from "vitest";
import { isCollected } from "../support/memory.js";
import { settle } from "../support/settle.js";

/** The build, beside the source that the tests import. */
const second = createRequire(import.meta.url)("gopark");

const parents = {
  "a signal"() {
    const controller = new AbortController();
    return [controller.signal, () => controller.abort()];
  },
  "a second copy's context": () => second.withCancel(second.background()),
};

describe.each(Object.entries(parents))("%s", (_, make) => {
  test.each(
    Object.entries({
      withCancel: (parent) => withCancel(parent)[0],
      withTimeout: (parent) => withTimeout(parent, 6e5)[0],
      withDeadline: (parent) => withDeadline(parent, new Date(Date.now() + 6e5))[0],
      withValue: (parent) => withValue(parent, new ContextKey("key"), 1),
      withSignal: (parent) => withSignal(parent, background())[0],
      "withSignal's other": (other) => withSignal(background(), other)[0],
      ErrGroup: (parent) => new ErrGroup(parent).ctx,
      "GoPool.run": (ctx) => new GoPool(1).run((given) => given, ctx),
      "a blocking call": (ctx) => ctx,
    }),
  )("is a parent to %s", async (_, derive) => {
    const [parent, cancel] = make();
    const sleeping = sleep(6e5, await derive(parent));
    cancel();
    await expect(sleeping).rejects.toMatchObject({ name: "AbortError" });
  });

  test("is shut out by withoutCancel, and keeps no listener of a cancelled child", () => {
    const [parent, cancel] = make();
    withCancel(parent)[1]();
    expect(getEventListeners(parent.signal ?? parent, "abort")).toEqual([]);
    cancel();
    expect(withoutCancel(parent).err()).toBeUndefined();
  });
});

test("a second copy's deadline is a timeout here too", async () => {
  const [ctx] = second.withTimeout(second.background(), 1);
  const [child] = withCancel(ctx);
  const error = await sleep(6e5, ctx).catch((thrown) => thrown);
  expect([error === ctx.err(), isCancellation(error), child.err().name]).toEqual([
    true,
    true,
    "TimeoutError",
  ]);
});

describe.each([background(), todo(), withoutCancel(withCancel(background())[0])])(
  "under a context that cannot end (%#)",
  (ctx) => {
    test.each([
      ["a receive", (ch) => ch.recv(ctx)],
      ["a receive under its signal", (ch) => ch.recv(ctx.signal)],
      ["a select with it as a case", (ch) => select({ ch, ctx })],
      ["a pool's task", (ch) => new GoPool(1).run((given) => ch.recv(given), ctx)],
      ["a pipeline", (ch) => go(() => Chan.from(ch, { ctx }).recv())],
    ])("%s that is abandoned is collected", async (_, call) => {
      const abandon = () => {
        const waiting = call(new Chan());
        return new WeakRef(waiting);
      };
      const reference = abandon();
      await settle();
      expect(await isCollected(reference)).toBe(true);
    });
  },
);

test("a hot loop keeps its listener on a signal until the turn ends, and still hears it", async () => {
  const controller = new AbortController();
  const { signal } = controller;
  const ch = new Chan();
  const passOne = () => {
    const received = ch.recv(signal);
    ch.trySend(1);
    return received;
  };
  const listeners = () => getEventListeners(signal, "abort").length;
  passOne();
  expect(listeners()).toBe(0);
  for (let i = 0; i < 100; i++) passOne();
  expect(listeners()).toBe(1);
  await settle();
  expect(listeners()).toBe(0);
  for (let i = 0; i < 100; i++) passOne();
  const last = ch.recv(signal);
  await settle();
  controller.abort();
  await expect(last).rejects.toBe(signal.reason);
  expect(listeners()).toBe(0);
});
