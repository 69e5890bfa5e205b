import { equal } from "node:assert/strict";
import { mapValues, together, using } from "../shapes.js";

/** Calls that take a `ctx`, each doing `count` operations. */
const calls = {
  async "unbuffered message"({ Chan }, count, ctx) {
    await messages(new Chan(), count, ctx);
  },
  async "buffered message"({ Chan }, count, ctx) {
    await messages(new Chan(64), count, ctx);
  },
  async select({ Chan, select }, count, ctx) {
    const [a, b] = [new Chan(), new Chan()];
    (async () => {
      for (let i = 0; i < count; i++) await a.send(i);
    })();
    for (let i = 0; i < count; i++) equal((await select({ a, b }, ctx && { ctx })).value, i);
  },
  async "contended Mutex"({ Mutex }, count, ctx) {
    const mutex = new Mutex();
    await together(100, async () => {
      for (let i = 0; i < count / 100; i++) {
        await mutex.lock(ctx);
        await null;
        mutex.unlock();
      }
    });
  },
  async "GoPool.run"({ GoPool }, count, ctx) {
    const pool = new GoPool(8);
    for (let done = 0; done < count; done += 100)
      await together(100, (i) => pool.run(async () => i, ctx));
  },
};

async function messages(ch, count, ctx) {
  (async () => {
    for (let i = 0; i < count; i++) await ch.send(i, ctx);
  })();
  for (let i = 0; i < count; i++) equal(await ch.recv(ctx), i);
}

const contexts = {
  "no ctx": () => [],
  "a ctx": ({ background, withCancel }) => withCancel(background()),
  "a deadline": ({ background, withTimeout }) => withTimeout(background(), 60_000),
  "an outside signal": () => [new AbortController().signal],
};

const costOfCtx = Object.entries(calls).map(([name, call]) => ({
  name: `${name}, given a ctx`,
  operations: 400_000,
  contenders: mapValues(contexts, (make) =>
    using(async (gopark, count) => {
      const [ctx, cancel] = make(gopark);
      await call(gopark, count, ctx);
      cancel?.();
    }),
  ),
  targets: [
    { of: "a ctx", peers: ["no ctx"], times: 1 / 1.3 },
    { of: "an outside signal", peers: ["no ctx"], times: 1 / 1.5 },
  ],
}));

/** A context makes its signal only when asked, and most that reach `fetch` are asked. */
const timingOut = (readsSignal) => ({
  name: readsSignal ? "withTimeout, its signal, and cancel" : "withTimeout and cancel",
  go: readsSignal ? undefined : "timeout",
  operations: 50_000,
  contenders: {
    gopark: using(({ background, withCancel, withTimeout }, count) => {
      const [parent] = withCancel(background());
      for (let i = 0; i < count; i++) {
        const [ctx, cancel] = withTimeout(parent, 60_000);
        if (readsSignal) equal(ctx.signal.aborted, false);
        cancel();
      }
      return { timerDelay: "none" };
    }),
    "AbortController and timer": (count) => () => {
      const parent = new AbortController().signal;
      for (let i = 0; i < count; i++) {
        const controller = new AbortController();
        const abort = () => controller.abort();
        const timer = setTimeout(abort, 60_000);
        parent.addEventListener("abort", abort);
        if (readsSignal) equal(controller.signal.aborted, false);
        clearTimeout(timer);
        parent.removeEventListener("abort", abort);
        abort();
      }
      return { timerDelay: "none" };
    },
  },
});

export default [timingOut(false), timingOut(true), ...costOfCtx];
