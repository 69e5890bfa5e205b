import { getEventListeners } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import fc from "fast-check";
import {
  background,
  CanceledError,
  Chan,
  ErrGroup,
  gosched,
  isCancellation,
  retry,
  sleep,
  withCancel,
  withTimeout,
} from "gopark";
import { describe, expect, test } from "vitest";
import { bytesKeptPerRound } from "../support/memory.js";
import { expectNoLeaks, gate, range } from "../support/services.js";
import { settle, track } from "../support/settle.js";

expectNoLeaks();

const untilCancelled = (ctx) => sleep(Infinity, ctx);
const boom = new Error("boom");

test.each([1, 7, 300, 5000, Infinity])(
  "a limit of %d starts 100,000 tasks in order, and never too many",
  async (limit) => {
    const group = new ErrGroup(background(), { limit });
    let [started, running, disorder] = [0, 0, 0];
    for (const id of range(100_000)) {
      group.go(async () => {
        if (id !== started++ || ++running > limit) disorder++;
        await gosched();
        running--;
      });
    }
    await group.wait();
    expect({ started, running, disorder }).toEqual({ started: 100_000, running: 0, disorder: 0 });
  },
);

test("the first error cancels the rest as its cause, and waiting tasks never start", async () => {
  const group = new ErrGroup(background(), { limit: 2 });
  const failing = gate();
  const started = [];
  group.go(untilCancelled);
  group.go(() => failing);
  const admissions = range(3).map((id) => track(group.go(() => started.push(id))));
  await settle();
  failing.fail(boom);
  await expect(group.wait()).rejects.toBe(boom);
  await settle();
  expect(group.ctx.cause()).toBe(boom);
  expect(started).toEqual([]);
  expect(admissions.map(({ state }) => state)).toEqual(["resolved", "resolved", "resolved"]);
  expect(group.errors).toEqual([boom]);
});

test("wait outlasts a task that ignores the cancellation", async () => {
  const group = new ErrGroup(background());
  const stubborn = gate();
  group.go(() => stubborn);
  group.go(() => Promise.reject(boom));
  const waited = track(group.wait());
  await settle();
  expect(waited.state).toBe("pending");
  stubborn.open();
  await settle();
  expect(waited).toEqual({ state: "rejected", value: boom });
});

test.each([boom, undefined, null, 0])(
  "a task that throws %s long before wait is no unhandled rejection, and fails every wait",
  async (thrown) => {
    const group = new ErrGroup(background());
    group.go(() => {
      throw thrown;
    });
    await settle();
    await expect(group.wait()).rejects.toBe(thrown);
    await expect(group.wait()).rejects.toBe(thrown);
    expect(group.errors).toEqual([thrown]);
  },
);

test("errors keeps failures of their own, and drops echoes", async () => {
  const group = new ErrGroup(background());
  const cleanUp = new Error("clean-up failed");
  const ownDeadline = withTimeout(background(), 0)[0].err();
  const afterCancel = (thrown) => (ctx) =>
    untilCancelled(ctx).catch(() => Promise.reject(thrown(ctx)));
  group.go(untilCancelled);
  group.go(afterCancel((ctx) => ctx.cause()));
  group.go(afterCancel((ctx) => new Error("query failed", { cause: ctx.err() })));
  group.go(afterCancel(() => AbortSignal.abort().reason));
  group.go(afterCancel(() => cleanUp));
  group.go(afterCancel(() => ownDeadline));
  group.go(() => Promise.reject(boom));
  await expect(group.wait()).rejects.toBe(boom);
  expect(new Set(group.errors)).toEqual(new Set([boom, cleanUp, ownDeadline]));
});

test("a task's own abort is a failure while the group is live", async () => {
  const group = new ErrGroup(background());
  const { reason } = AbortSignal.abort();
  group.go(() => Promise.reject(reason));
  await expect(group.wait()).rejects.toBe(reason);
  expect(group.errors).toEqual([reason]);
});

test("awaiting go holds the producer back until a slot is free", async () => {
  const group = new ErrGroup(background(), { limit: 1 });
  const first = gate();
  await group.go(() => first);
  const second = track(group.go(() => {}));
  await settle();
  expect(second.state).toBe("pending");
  first.open();
  await settle();
  expect(second.state).toBe("resolved");
  await group.wait();
});

test("wait covers tasks that tasks add, then ends the context and the group", async () => {
  const group = new ErrGroup(background(), { limit: 2 });
  let visited = 0;
  const visit = (depth) => async () => {
    await gosched();
    visited++;
    if (depth < 9) for (const _ of range(2)) group.go(visit(depth + 1));
  };
  group.go(visit(0));
  await group.wait(group.ctx);
  expect(visited).toBe(1023);
  expect(group.ctx.err()?.name).toBe("AbortError");
  expect(() => group.go(() => {})).toThrow("after wait");
});

test("a group that is idle, or whose wait was abandoned, stays open", async () => {
  const group = new ErrGroup(background());
  const task = gate();
  group.go(() => task);
  const [ctx, cancel] = withCancel(background());
  const abandoned = group.wait(ctx);
  cancel();
  await expect(abandoned).rejects.toBe(ctx.err());
  task.open();
  await settle();
  expect(group.ctx.err()).toBeUndefined();
  group.go(() => Promise.reject(boom));
  await expect(group.wait()).rejects.toBe(boom);
});

test.each(["waiting", "added later"])("a task that was %s and skipped fails wait", async (when) => {
  const controller = new AbortController();
  const group = new ErrGroup(controller.signal, { limit: 1 });
  let ran = false;
  const add = () =>
    group.go(() => {
      ran = true;
    });
  group.go((ctx) => ctx.done().recv());
  if (when === "waiting") add();
  controller.abort("shutting down");
  if (when !== "waiting") await add();
  await expect(group.wait()).rejects.toMatchObject({ name: "AbortError", cause: "shutting down" });
  expect({ ran, errors: group.errors }).toEqual({ ran: false, errors: [] });
});

test("a cancellation that skipped nothing and failed nothing is a success", async () => {
  const [parent, cancel] = withCancel(background());
  const group = new ErrGroup(parent);
  group.go((ctx) => ctx.done().recv());
  cancel();
  await expect(group.wait()).resolves.toBeUndefined();
});

test("tryGo starts a task only if it can do so at once", async () => {
  const [parent, cancel] = withCancel(background());
  const group = new ErrGroup(parent, { limit: 1 });
  const ran = [];
  const tryTask = (id) => group.tryGo(() => ran.push(id));
  expect([tryTask(1), tryTask(2)]).toEqual([true, false]);
  await settle();
  cancel();
  expect(tryTask(3)).toBe(false);
  await group.wait();
  expect(ran).toEqual([1]);
});

test("a producer loop on a group that has failed lets the event loop turn", async () => {
  const group = new ErrGroup(AbortSignal.abort());
  const turn = track(new Promise(setImmediate));
  for (let i = 0; i < 5e6 && turn.state === "pending"; i++) await group.go(() => {});
  expect(turn.state).toBe("resolved");
});

test("groups leave nothing on a long-lived parent", async () => {
  const [parent, cancel] = withCancel(background());
  const { signal } = new AbortController();
  const round = async (ctx) => {
    const group = new ErrGroup(ctx, { limit: 1 });
    group.go(() => {});
    group.go(() => {});
    await group.wait();
  };
  expect(await bytesKeptPerRound(100_000, () => round(parent))).toBeLessThan(16);
  await Promise.all(range(1000).map(() => round(signal)));
  expect(getEventListeners(signal, "abort")).toEqual([]);
  cancel();
});

test("whenever the parent ends, wait succeeds only if every task ran", async () => {
  const steps = fc.array(fc.constantFrom("go", "finish one", "cancel", "settle"), {
    size: "medium",
  });
  const property = fc.asyncProperty(
    fc.integer({ min: 1, max: 3 }),
    steps,
    async (limit, script) => {
      const [parent, cancel] = withCancel(background());
      const group = new ErrGroup(parent, { limit });
      const permits = new Chan(Infinity);
      const admissions = [];
      let ran = 0;
      const actions = {
        go: () => admissions.push(group.go(() => permits.recv().then(() => ran++))),
        "finish one": () => permits.trySend(1),
        cancel,
      };
      for (const step of script) step === "settle" ? await settle() : actions[step]();
      permits.close();
      const [{ status }] = await Promise.allSettled([group.wait()]);
      await Promise.all(admissions);
      expect(status === "fulfilled").toBe(ran === admissions.length);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test.each([
  ["a timeout", () => withTimeout(background(), 0)[0].err()],
  ["a signal's timeout", () => new DOMException("late", "TimeoutError")],
  ["a cancellation", () => new CanceledError()],
])("errors keeps a task's own %s, however it is wrapped", async (_, make) => {
  const group = new ErrGroup(background());
  const own = new Error("rollback failed", { cause: make() });
  group.go((ctx) => untilCancelled(ctx).catch(() => Promise.reject(own)));
  group.go(() => Promise.reject(boom));
  await expect(group.wait()).rejects.toBe(boom);
  expect(group.errors).toEqual([boom, own]);
});

test.each([boom, new DOMException("late", "TimeoutError"), undefined])(
  "errors leaves out every echo of a parent signal aborted with %s",
  async (reason) => {
    const controller = new AbortController();
    const { signal } = controller;
    const group = new ErrGroup(signal);
    group.go(untilCancelled);
    group.go(() => untilCancelled(signal));
    group.go((ctx) => delay(6e5, 0, { signal: ctx.signal }));
    group.go(() => delay(6e5, 0, { signal }));
    group.go((ctx) => retry(() => Promise.reject(new Error("down")), { ctx }));
    await settle();
    controller.abort(reason);
    await expect(group.wait()).rejects.toSatisfy(isCancellation);
    expect(group.errors).toEqual([]);
  },
);

describe("leaving the scope", () => {
  test("cancels what is left, and waits for it", async () => {
    const ended = [];
    {
      await using group = new ErrGroup(background(), { limit: 1 });
      await group.go((ctx) =>
        untilCancelled(ctx).finally(() => settle().then(() => ended.push(1))),
      );
      group.go(() => ended.push("skipped"));
    }
    expect(ended).toEqual([1]);
  });

  test("throws a failure that wait has not reported, once", async () => {
    const group = new ErrGroup(background());
    group.go((ctx) => untilCancelled(ctx).catch(() => Promise.reject(boom)));
    await expect(group[Symbol.asyncDispose]()).rejects.toBe(boom);
    await group[Symbol.asyncDispose]();
  });

  test.each([background(), new AbortController().signal])(
    "under a live parent (%#), makes a wait fail with the cancellation that skipped a task",
    async (parent) => {
      const group = new ErrGroup(parent, { limit: 1 });
      group.go((ctx) => ctx.done().recv());
      group.go(() => {});
      const waiting = track(group.wait());
      await group[Symbol.asyncDispose]();
      await settle();
      expect(waiting.state).toBe("rejected");
      expect(waiting.value).toBe(group.ctx.err());
    },
  );

  test("does not repeat what wait threw", async () => {
    const scope = async () => {
      await using group = new ErrGroup(background());
      group.go(() => Promise.reject(boom));
      await group.wait();
    };
    await expect(scope()).rejects.toBe(boom);
  });
});
