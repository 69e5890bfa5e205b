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
  // Within a second of its deadline, a context has the clock read at every call.
  "a near deadline": ({ background, withTimeout }) => withTimeout(background(), 990),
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
  targets: ["a ctx", "a deadline", "a near deadline"].map((of) => ({
    of,
    peers: ["no ctx"],
    times: 1 / 1.3,
  })),
}));

export default [
  {
    name: "withTimeout and cancel",
    go: "timeout",
    operations: 100_000,
    contenders: {
      gopark: using(({ background, withCancel, withTimeout }, count) => {
        const [parent] = withCancel(background());
        for (let i = 0; i < count; i++) withTimeout(parent, 60_000)[1]();
        return { timerDelay: "none" };
      }),
      "AbortController and timer": (count) => () => {
        const parent = new AbortController().signal;
        for (let i = 0; i < count; i++) {
          const controller = new AbortController();
          const abort = () => controller.abort();
          const timer = setTimeout(abort, 60_000);
          parent.addEventListener("abort", abort);
          clearTimeout(timer);
          parent.removeEventListener("abort", abort);
          abort();
        }
        return { timerDelay: "none" };
      },
    },
    targets: [
      { peers: ["AbortController and timer"], times: process.version.startsWith("v20") ? 4 : 2 },
    ],
  },
  ...costOfCtx,
];
