/** The rules that hold for every call, checked against the tables in the `*-calls.ts` files. */
import { AsyncLocalStorage } from "node:async_hooks";
import { getEventListeners } from "node:events";
import {
  background,
  ContextKey,
  gosched,
  stats,
  withCancel,
  withSignal,
  withTimeout,
  withValue,
} from "gopark";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { settle, track } from "../support/settle.js";
import type { Rows } from "./rows.js";

const tables = Object.values<Partial<Rows>>(import.meta.glob("./*-calls.ts", { eager: true }));
const rows = (name) => tables.flatMap((table) => table[name] ?? []);

function fromPair([ctx, cancel]) {
  return { ctx, cancel: () => cancel(), reason: () => ctx.err() };
}

const cancellers = {
  "a Context": () => fromPair(withCancel(background())),
  "a grandchild Context": () => {
    const [parent, cancel] = withCancel(background());
    return fromPair([withValue(withCancel(parent)[0], new ContextKey("key"), 1), cancel]);
  },
  "a polyfill's signal, which has no reason": () => {
    const signal = Object.assign(new EventTarget(), { aborted: false });
    const cancel = () => Object.assign(signal, { aborted: true }).dispatchEvent(new Event("abort"));
    return { ctx: signal, cancel, reason: () => withSignal(background(), signal)[0].cause() };
  },
  "an AbortSignal": () => {
    const controller = new AbortController();
    const { signal } = controller;
    return { ctx: signal, cancel: () => controller.abort(), reason: () => signal.reason };
  },
};

describe.each(rows("blocking"))("$name", ({ make, alwaysBlocks, crowd = 100_000 }) => {
  let subject: ReturnType<typeof make>;
  let before: ReturnType<typeof stats>;

  beforeEach(() => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"] });
    before = stats();
    subject = make();
  });

  afterEach(async () => {
    subject.dispose?.();
    await settle();
    const timers = vi.getTimerCount();
    vi.useRealTimers();
    const { parked, goroutines } = before;
    expect({ ...stats(), timers }, "rule 3: nothing left behind").toMatchObject({
      parked,
      goroutines,
      timers: 0,
    });
  });

  test("rule 7: it blocks until it can take effect", async () => {
    const call = track(subject.call());
    await settle();
    expect(call.state).toBe("pending");
    subject.unblock();
    await settle();
    expect(call.state).toBe("resolved");
    if (subject.unused) expect(subject.unused()).toBe(false);
  });

  describe.each(Object.entries(cancellers))("given %s", (_, canceller) => {
    test("rules 1 and 2: cancelled, it rejects and changes nothing", async () => {
      const { ctx, cancel, reason } = canceller();
      const cancelled = track(subject.call(ctx));
      const next = track(subject.call());
      await settle();
      cancel();
      await settle();
      expect(cancelled.state).toBe("rejected");
      expect(cancelled.value).toBe(reason());
      expect(next.state).toBe("pending");
      subject.unblock();
      await settle();
      expect(next.state).toBe("resolved");
    });

    test("rule 2: one that has ended wins over a ready operation", async () => {
      const { ctx, cancel, reason } = canceller();
      subject.unblock();
      await settle();
      cancel();
      await expect(subject.call(ctx)).rejects.toBe(reason());
      if (subject.unused) expect(subject.unused()).toBe(true);
    });

    test.each(["hand-off", "cancellation"])(
      "rule 1: one outcome when the %s is first in a tick",
      async (first) => {
        const { ctx, cancel } = canceller();
        const call = track(subject.call(ctx));
        await settle();
        const steps = first === "hand-off" ? [subject.unblock, cancel] : [cancel, subject.unblock];
        for (const step of steps) step();
        await settle();
        expect(call.state).not.toBe("pending");
        if (first === "cancellation") expect(call.state).toBe("rejected");
        if (subject.unused) expect(subject.unused()).toBe(call.state === "rejected");
      },
    );
  });

  test("rule 2: a deadline ends it", async () => {
    const [ctx] = withTimeout(background(), 5);
    const call = track(subject.call(ctx));
    await settle();
    vi.advanceTimersByTime(5);
    await settle();
    expect(call.value?.name).toBe("TimeoutError");
  });

  test("rule 3: an outside signal gets one listener, and none once the waits are over", async () => {
    const { signal } = new AbortController();
    const calls = Array.from({ length: 20 }, () => track(subject.call(signal)));
    await settle();
    expect(getEventListeners(signal, "abort")).toHaveLength(1);
    for (let i = 0; i < 20 && calls.some(({ state }) => state === "pending"); i++) {
      subject.unblock();
      await settle();
    }
    expect(calls.map(({ state }) => state)).toEqual(calls.map(() => "resolved"));
    expect(getEventListeners(signal, "abort")).toHaveLength(0);
  });

  test.each(["succeeds", "is refused"])(
    "rule 4: a loop in which it %s lets the event loop turn",
    async (how) => {
      const ctx = how === "succeeds" ? undefined : AbortSignal.abort();
      let turned = false;
      setImmediate(() => {
        turned = true;
      });
      // The bound only turns a starved event loop into a failure instead of a hang.
      for (let i = 0; i < 5e6 && !turned; i++) {
        if (!ctx && !alwaysBlocks) subject.unblock();
        const call = subject.call(ctx);
        if (!ctx && alwaysBlocks) subject.unblock();
        await (ctx ? call.catch(() => {}) : call);
      }
      expect(turned).toBe(true);
    },
  );

  test.each([null, [], 5, new AbortController()])(
    "rule 6: %o is refused as ctx, and nothing changes",
    async (ctx) => {
      subject.unblock();
      await settle();
      const error = await subject.call(ctx).catch((thrown) => thrown);
      expect(error).toBeInstanceOf(TypeError);
      expect(error.message).toMatch(/^ctx must be a Context or an AbortSignal, got /);
      if (subject.unused) expect(subject.unused()).toBe(true);
    },
  );

  test("rule 8: a crowd can be parked and cancelled", async () => {
    const [ctx, cancel] = withCancel(background());
    let rejected = 0;
    const count = () => rejected++;
    for (let i = 0; i < crowd; i++) subject.call(ctx).catch(count);
    await settle();
    cancel();
    await settle();
    expect(rejected).toBe(crowd);
  });
});

describe.each(rows("callsBack"))("$name", ({ make, contextArgument }) => {
  test("rule 5: the function sees the async context of its own caller", async () => {
    const storage = new AsyncLocalStorage();
    const call = make();
    const callers = Array.from({ length: 100 }, (_, id) => id);
    const seen = callers.map(() => new Set());
    const record = (id) => async () => {
      seen[id].add(storage.getStore());
      await gosched();
      seen[id].add(storage.getStore());
    };
    await Promise.all(callers.map((id) => storage.run(id, () => call(record(id)))));
    storage.disable();
    expect(seen).toEqual(callers.map((id) => new Set([id])));
  });

  if (contextArgument === undefined) return;
  test.each([undefined, new AbortController().signal])(
    "rule 5: given %o it gets a Context",
    async (ctx) => {
      let got: unknown;
      await make()((...args) => {
        got = args[contextArgument];
      }, ctx);
      expect(got).toBeInstanceOf(background().constructor);
    },
  );
});

test.each(rows("misuses"))("rule 6: %s %s", async (attempt, how, type, message) => {
  let error: unknown;
  if (how === "rejects") {
    error = await attempt().then(
      () => undefined,
      (thrown) => thrown,
    );
  } else {
    try {
      attempt();
    } catch (thrown) {
      error = thrown;
    }
  }
  expect(error).toBeInstanceOf(type);
  expect(error).toMatchObject({ name: type.name, message: expect.stringMatching(message) });
});
