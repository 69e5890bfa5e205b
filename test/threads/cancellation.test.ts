import { getEventListeners } from "node:events";
import {
  background,
  Chan,
  ContextKey,
  DeadlineExceededError,
  withCancel,
  withTimeout,
  withValue,
} from "gopark";
import { AtomicInt, ThreadLostError, transfer } from "gopark/threads";
import { afterEach, describe, expect, test, vi } from "vitest";
import { bytesKeptPerRound } from "../support/memory.js";
import { settle, track } from "../support/settle.js";
import { errorOf, Gate, pause, startPool, until } from "./support.js";

/** Well past the 500 ms after which a stuck thread is terminated. */
const PAST_TERMINATION = 900;

afterEach(() => vi.useRealTimers());

describe("a crossed context", () => {
  test.each([
    ["ctx.err()", (_, ctx) => () => ctx.err()],
    ["ctx.signal", (_, ctx) => () => ctx.signal.aborted],
    ["ctx.done()", (_, ctx) => () => ctx.done().tryRecv()],
    [
      "a context derived from it",
      ({ withCancel, withTimeout }, ctx) => {
        const [child] = withTimeout(withCancel(ctx)[0], 1e9);
        return () => child.err();
      },
    ],
  ])("a loop that never awaits, and checks %s, runs its finally", async (_, check) => {
    const pool = startPool({ procs: 1 });
    const [ctx, cancel] = withCancel(background());
    const gate = new Gate();
    const loop = (library, check, ctx, gate) => {
      const ended = new Function(`return ${check}`)()(library, ctx);
      try {
        gate.store(1);
        while (!ended());
      } finally {
        gate.store(2);
      }
    };
    const call = errorOf(pool.run(loop, String(check), ctx, gate));
    await gate.reached();
    cancel();
    expect(await call).toBe(ctx.err());
    await until(() => pool.stats().running === 0);
    expect(gate.load()).toBe(2);
  });

  test("brings its deadline and cause, and not its values", async () => {
    const pool = startPool({ procs: 1 });
    const [timed, cancel] = withTimeout(background(), 600_000);
    const ctx = withValue(timed, new ContextKey("user"), "ada");
    expect(await pool.run((_, ctx) => ctx.deadline(), ctx)).toEqual(ctx.deadline());
    const gate = new Gate();
    const wait = async ({ select }, ctx, gate) => {
      gate.store(1);
      const { value } = await select([ctx]);
      globalThis.seen = [value.name, ctx.cause().message, ctx.cause().code];
    };
    pool.run(wait, ctx, gate);
    await gate.reached();
    cancel(Object.assign(new Error("why"), { code: 7 }));
    await until(() => pool.stats().running === 0);
    expect(await pool.run(() => globalThis.seen)).toEqual(["AbortError", "why", 7]);
  });

  test("only home's clock ends it", async () => {
    vi.useFakeTimers();
    const pool = startPool({ procs: 1 });
    const [ctx] = withTimeout(background(), 1);
    const gate = new Gate();
    const wait = async ({ sleep, DeadlineExceededError }, ctx, gate) => {
      await sleep(20, ctx);
      gate.store(1);
      await ctx.done().recv();
      gate.store(ctx.err() instanceof DeadlineExceededError ? 2 : 3);
    };
    const call = errorOf(pool.run(wait, ctx, gate));
    await gate.reached();
    vi.advanceTimersByTime(1);
    expect(await call).toBeInstanceOf(DeadlineExceededError);
    await until(() => gate.load() !== 1);
    expect(gate.load()).toBe(2);
  });

  test("a signal arrives as a Context, has its reason as the cause, and keeps no listener", async () => {
    const pool = startPool({ procs: 1 });
    const controller = new AbortController();
    const { signal } = controller;
    expect(await pool.run((_, ctx) => [ctx.err(), ctx.deadline()], signal)).toEqual([
      undefined,
      undefined,
    ]);
    expect(getEventListeners(signal, "abort")).toEqual([]);
    const gate = new Gate();
    const wait = (_, ctx, gate) => {
      gate.store(1);
      while (!ctx.err());
      gate.store(ctx.cause());
    };
    const call = errorOf(pool.run(wait, signal, gate));
    await gate.reached();
    controller.abort(42);
    expect(await call).toMatchObject({ name: "AbortError", cause: 42 });
    await until(() => gate.load() === 42);
  });

  test("each of two ends by itself", async () => {
    const pool = startPool({ procs: 1 });
    const [[first, cancelFirst], [second, cancelSecond]] = [0, 1].map(() =>
      withCancel(background()),
    );
    const gate = new Gate();
    const wait = async (_, first, second, gate) => {
      gate.store(1);
      await first.done().recv();
      gate.store(second.err() ? -1 : 2);
      await second.done().recv();
      gate.store(3);
    };
    const call = errorOf(pool.run(wait, first, second, gate));
    await gate.reached();
    cancelFirst();
    expect(await call).toBe(first.err());
    await until(() => gate.load() !== 1);
    expect(gate.load()).toBe(2);
    cancelSecond();
    await until(() => gate.load() === 3);
  });

  test("a call that has not started never does", async () => {
    const pool = startPool({ procs: 1 });
    const [gate, counter] = [new Gate(), new AtomicInt()];
    pool.go("hold", gate);
    await gate.reached();
    const [ctx, cancel] = withCancel(background());
    const calls = Array.from({ length: 100_000 }, () =>
      errorOf(pool.go("count", counter, ctx, ctx)),
    );
    await settle();
    cancel();
    calls.push(errorOf(pool.go("count", counter, ctx)));
    expect(new Set(await Promise.all(calls))).toEqual(new Set([ctx.err()]));
    expect(pool.stats()).toMatchObject({ localQueue: 0, globalQueue: 0 });
    gate.open();
    expect(await pool.go("count", counter)).toBe(1);
  });

  test("finished calls leave nothing on a context or a channel that lives on", async () => {
    const pool = startPool({ procs: 1 });
    const [ctx] = withCancel(background());
    const ch = new Chan(1);
    const round = () => pool.run((_, ch, ctx) => ch.send(1, ctx).then(() => ch.recv()), ch, ctx);
    expect(await bytesKeptPerRound(10_000, round)).toBeLessThan(50);
  });
});

describe("preemption", () => {
  test.each([
    [
      "at once",
      (_, gate) => {
        for (gate.store(1); ; );
      },
    ],
    [
      "in microtasks",
      async (_, gate) => {
        for (gate.store(1); ; ) await null;
      },
    ],
    [
      "some time after its cancellation",
      async ({ sleep }, gate, ctx) => {
        gate.store(1);
        await ctx.done().recv();
        await sleep(250);
        for (;;);
      },
    ],
  ])("a cancelled call that spins %s is stopped, and capacity recovers", async (_, spin) => {
    vi.useFakeTimers();
    const pool = startPool({ procs: 1, maxThreads: 1 });
    const [ctx, cancel] = withCancel(background());
    const gate = new Gate();
    const call = errorOf(pool.run(spin, gate, ctx));
    await gate.reached();
    cancel();
    expect(await call).toBe(ctx.err());
    await until(() => pool.stats().preemptions === 1);
    expect(await pool.go("echo", 1)).toBe(1);
  });

  test("a stuck thread hands off the calls behind it, and spares those it has started", async () => {
    const pool = startPool({ procs: 1 });
    const [ctx, cancel] = withCancel(background());
    const [parked, held] = [new Gate(), new Gate()];
    const bystander = pool.go("park", parked);
    pool.go("hold", held, ctx);
    const behind = pool.go("id");
    await held.reached();
    cancel();
    const spare = await behind;
    await pause(PAST_TERMINATION);
    expect(pool.stats()).toMatchObject({ handoffs: 1, preemptions: 0 });
    held.open();
    parked.open();
    expect(await bystander).not.toBe(spare);
  });

  test("it is terminated once its last uncancelled call is cancelled too", async () => {
    const pool = startPool({ procs: 1, stuckAfter: Infinity });
    const [[first, cancelFirst], [second, cancelSecond]] = [0, 1].map(() =>
      withCancel(background()),
    );
    const held = new Gate();
    pool.go("park", new Gate(), second);
    pool.go("hold", held, first);
    await held.reached();
    cancelFirst();
    await until(() => pool.stats().handoffs === 1);
    cancelSecond();
    await until(() => pool.stats().preemptions === 1);
    expect(pool.stats().running).toBe(0);
  });

  test("after stuckAfter, the calls beside the one that holds the thread are lost", async () => {
    const pool = startPool({ procs: 1, stuckAfter: 50 });
    const [ctx, cancel] = withCancel(background());
    const held = new Gate();
    const bystander = errorOf(pool.go("park", new Gate()));
    pool.go("hold", held, ctx);
    await held.reached();
    cancel();
    expect(await bystander).toBeInstanceOf(ThreadLostError);
    expect((await bystander).message).toMatch(/park\(\) was lost: its thread was terminated/);
  });

  test("a call with transfers does not wait for ever on a thread that is stuck", async () => {
    const pool = startPool({ procs: 1, stuckAfter: 50 });
    const [ctx, cancel] = withCancel(background());
    const gate = new Gate();
    const spinLater = async ({ sleep }, gate) => {
      await sleep(20);
      for (gate.store(1); ; );
    };
    pool.run(spinLater, gate, ctx);
    await gate.reached();
    const call = track(pool.go("echo", transfer(new Uint8Array(1))));
    await settle();
    cancel();
    await until(() => pool.stats().preemptions === 1 && call.state !== "pending");
    expect(await pool.go("echo", 1)).toBe(1);
  });

  test("cancelling a well-behaved call never kills a long one beside it", async () => {
    const pool = startPool({ procs: 1, stuckAfter: 50 });
    const [ctx, cancel] = withCancel(background());
    const [held, cleaned] = [new Gate(), new AtomicInt()];
    pool.run(
      ({ sleep }, ctx, cleaned) => sleep(1e9, ctx).finally(() => cleaned.add(1)),
      ctx,
      cleaned,
    );
    const long = track(pool.go("hold", held));
    await held.reached();
    cancel();
    await pause(PAST_TERMINATION);
    expect(long.state).toBe("pending");
    held.open();
    await until(() => pool.stats().running === 0 && long.state !== "pending");
    expect([long.state, cleaned.load()]).toEqual(["resolved", 1]);
    expect(pool.stats().preemptions).toBe(0);
  });

  test("a thread is not blamed for the time that home was busy", async () => {
    const pool = startPool({ procs: 1 });
    const [ctx, cancel] = withCancel(background());
    const gate = new Gate();
    pool.go("park", gate, ctx);
    await gate.reached();
    cancel();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, PAST_TERMINATION);
    await pause(50);
    expect(pool.stats().preemptions).toBe(0);
    gate.open();
  });

  test("nor for the time that it waited for a busy home to answer", async () => {
    const pool = startPool({ procs: 1 });
    const [ctx, cancel] = withCancel(background());
    const [working, cleaning] = [new Gate(), new Gate()];
    const askHome = (_, working, cleaning, chan) => {
      for (working.store(1); working.load() === 1; );
      try {
        chan.close();
      } finally {
        while (cleaning.load() !== 2);
      }
    };
    pool.run(askHome, working, cleaning, new Chan(), ctx);
    await working.reached();
    cancel();
    // The watchdog's timer starts only once the event loop has turned.
    await pause(5);
    working.open();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, PAST_TERMINATION);
    await until(() => pool.stats().handoffs === 1);
    cleaning.open();
    await until(() => pool.stats().running === 0);
    expect(pool.stats().preemptions).toBe(0);
  });
});
