import { getEventListeners, getMaxListeners } from "node:events";
import {
  afterFunc,
  background,
  CanceledError,
  Chan,
  ContextKey,
  DeadlineExceededError,
  GoPool,
  sleep,
  todo,
  withCancel,
  withDeadline,
  withoutCancel,
  withSignal,
  withTimeout,
  withValue,
} from "gopark";
import { afterEach, describe, expect, test, vi } from "vitest";
import { bytesKeptPerRound, isCollected } from "../support/memory.js";
import { settle, track } from "../support/settle.js";

const key = new ContextKey("key");
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

test("roots never end", () => {
  for (const ctx of [background(), todo(), withoutCancel(withTimeout(background(), 0)[0])]) {
    expect([ctx.err(), ctx.cause(), ctx.deadline(), ctx.signal.aborted]).toEqual([
      undefined,
      undefined,
      undefined,
      false,
    ]);
    expect(ctx.done()).toBe(Chan.nil());
  }
});

test("cancel counts once, keeps its cause, and is disposable", () => {
  const [ctx, cancel] = withCancel(background());
  const [plain, cancelPlain] = withCancel(background());
  {
    using _ = cancelPlain;
  }
  cancel("first");
  cancel("second");
  expect(ctx.err()).toBeInstanceOf(CanceledError);
  expect([ctx.err().name, ctx.cause(), ctx.signal.reason]).toEqual([
    "AbortError",
    "first",
    ctx.err(),
  ]);
  expect(plain.cause()).toBeInstanceOf(CanceledError);
});

test("the whole subtree is marked, and its waits withdrawn, before any listener runs", async () => {
  const [parent, cancel] = withCancel(background());
  const [grandchild] = withCancel(withCancel(parent)[0]);
  const [adopted] = withSignal(background(), parent);
  const ch = new Chan();
  track(ch.recv(grandchild));
  let seen: unknown;
  parent.signal.addEventListener("abort", () => {
    seen = [grandchild.err(), adopted.err(), grandchild.done().tryRecv(), ch.trySend(1)];
  });
  cancel();
  expect(seen).toEqual([parent.err(), parent.err(), [undefined, false], false]);
});

describe("deadlines", () => {
  test.each([2 ** 31, 30 * 86_400_000, 0.5])("a timeout of %d ms fires on time", (ms) => {
    vi.useFakeTimers();
    const { signal } = withTimeout(background(), ms)[0];
    vi.advanceTimersByTime(Math.ceil(ms) - 1);
    expect(signal.aborted).toBe(false);
    vi.advanceTimersByTime(1);
    expect(signal.reason).toBeInstanceOf(DeadlineExceededError);
  });

  test("Infinity is no deadline, and a past one has ended already", () => {
    vi.useFakeTimers();
    const [never] = withTimeout(background(), Infinity);
    const [past] = withDeadline(background(), new Date(5));
    expect([never.deadline(), never.err(), vi.getTimerCount()]).toEqual([undefined, undefined, 0]);
    expect([past.deadline().getTime(), past.err().name]).toEqual([5, "TimeoutError"]);
  });

  test.each([
    ["err", (ctx) => ctx.err() !== undefined],
    ["done", (ctx) => ctx.done().tryRecv() !== undefined],
    ["signal", (ctx) => ctx.signal.aborted],
  ])("%s notices an ancestor's deadline in a loop that never awaits", (_, hasEnded) => {
    const [parent] = withTimeout(background(), 5);
    const { signal } = parent;
    const [child] = withCancel(parent);
    while (!hasEnded(child));
    expect(signal.reason).toBeInstanceOf(DeadlineExceededError);
  });

  test("a passed deadline wins over a ready operation before its timer has fired", async () => {
    const [ctx] = withTimeout(background(), 5);
    for (const start = performance.now(); performance.now() - start < 6; );
    await expect(new Chan(1).send(1, ctx)).rejects.toThrow(DeadlineExceededError);
  });

  test("setting the system clock does not end a timeout", () => {
    const [ctx, cancel] = withTimeout(background(), 600_000);
    vi.spyOn(Date, "now").mockReturnValue(Date.now() + 86_400_000);
    expect(ctx.err()).toBeUndefined();
    cancel();
  });
});

describe("withSignal", () => {
  test.each([
    [new Error("why"), CanceledError],
    [new DOMException("late", "TimeoutError"), DeadlineExceededError],
  ])("takes %s as its cause, before or after", (reason, type) => {
    const controller = new AbortController();
    const [before] = withSignal(background(), controller.signal);
    controller.abort(reason);
    for (const ctx of [before, withSignal(background(), controller.signal)[0]]) {
      expect(ctx.cause()).toBe(reason);
      expect(ctx.err()).toBeInstanceOf(type);
    }
  });

  test("a context brings its deadline but not its values", () => {
    vi.useFakeTimers({ now: 0 });
    const [other] = withTimeout(withValue(background(), key, "other"), 10);
    const [ctx] = withSignal(withTimeout(background(), 50)[0], other);
    expect([ctx.deadline().getTime(), ctx.value(key)]).toEqual([10, undefined]);
    vi.advanceTimersByTime(10);
    expect(ctx.err()).toBe(other.err());
  });

  test("1,000 share one listener, which goes with the last", () => {
    const { signal } = new AbortController();
    const cancels = Array.from({ length: 1000 }, () => withSignal(background(), signal)[1]);
    expect(getEventListeners(signal, "abort")).toHaveLength(1);
    for (const cancel of cancels) cancel();
    expect(getEventListeners(signal, "abort")).toHaveLength(0);
  });
});

test("the context made for a signal follows it after the call, and listens only while in use", async () => {
  const controller = new AbortController();
  const listeners = () => getEventListeners(controller.signal, "abort").length;
  const ctx = await new GoPool(1).run((given) => given, controller.signal);
  await sleep(1, ctx);
  withCancel(ctx)[1]();
  expect(listeners()).toBe(0);
  const waits = [track(sleep(Infinity, withCancel(ctx)[0])), track(ctx.done().recv())];
  expect(listeners()).toBe(1);
  controller.abort("why");
  await settle();
  expect([...waits.map(({ state }) => state), ctx.cause(), listeners()]).toEqual([
    "rejected",
    "resolved",
    "why",
    0,
  ]);
});

test("an earlier listener cannot keep an abort from a wait", async () => {
  const controller = new AbortController();
  controller.signal.addEventListener("abort", (event) => event.stopImmediatePropagation());
  const waiting = track(new Chan().recv(controller.signal));
  controller.abort("why");
  await settle();
  expect(waiting).toEqual({
    state: "rejected",
    value: new CanceledError(undefined, { cause: "why" }),
  });
});

test("a context's signal can be shared without a listener warning", () => {
  expect(getMaxListeners(withCancel(background())[0].signal)).toBe(Infinity);
});

test("afterFunc runs later, once, unless stopped first", async () => {
  const [ctx, cancel] = withCancel(background());
  const ran = [];
  const stops = ["stopped", "kept"].map((name) => afterFunc(ctx, () => ran.push(name)));
  expect([stops[0](), stops[0]()]).toEqual([true, false]);
  cancel();
  expect([ran.length, stops[1](), afterFunc(ctx, () => ran.push("late"))()]).toEqual([
    0,
    false,
    false,
  ]);
  await settle();
  expect(ran.toSorted()).toEqual(["kept", "late"]);
});

describe("at scale", () => {
  test.each([
    ["withCancel", (parent) => withCancel(parent)[0]],
    ["withTimeout", (parent) => withTimeout(parent, 1e6)[0]],
    ["withSignal", (parent) => withSignal(background(), parent)[0]],
    ["withSignal of a signal", (parent) => withSignal(background(), parent.signal)[0]],
    ["withValue", (parent) => withValue(parent, new ContextKey("other"), 0)],
  ])(
    "100,000 nested by %s need no stack, and a look-up at each depth is linear",
    (name, derive) => {
      const [root, cancel] = withCancel(withValue(background(), key, 1));
      const missing = new ContextKey("missing");
      let [ctx, found] = [root, 0];
      for (let i = 0; i < 100_000; i++) {
        ctx = derive(ctx);
        found += ctx.value(missing) ?? ctx.value(key) ?? 0;
      }
      cancel();
      expect(ctx.err()).toBeInstanceOf(CanceledError);
      expect(found).toBe(name.startsWith("withSignal") ? 0 : 100_000);
    },
  );

  test("deriving and cancelling 100,000 children of one root keeps the heap flat", async () => {
    const [root] = withCancel(background());
    const kept = await bytesKeptPerRound(100_000, () => {
      withTimeout(root, 60_000)[1]();
      withSignal(background(), root.signal)[1]();
      afterFunc(root, () => {})();
    });
    expect(kept).toBeLessThan(10);
  });

  test("an ended context keeps alive neither its children nor its signal's listeners", async () => {
    const [ctx, cancel] = withCancel(background());
    const refs = (() => {
      const listener = () => {};
      const childSignal = withCancel(ctx)[0].signal;
      ctx.signal.addEventListener("abort", listener);
      return [new WeakRef(listener), new WeakRef(childSignal)];
    })();
    cancel();
    for (const ref of refs) expect(await isCollected(ref)).toBe(true);
    expect(ctx.signal.reason).toBe(ctx.err());
  });
});
