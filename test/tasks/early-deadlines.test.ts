import { expect, test } from "vitest";
import { runScript } from "../support/child.js";

test("a limiter's, a retry's and a flight's timeout is quiet only if the caller set it", async () => {
  const { stdout, stderr } = await runScript(`
    import { background, go, RateLimiter, retry, SingleFlight, sleep, withTimeout } from "gopark";
    const names = new Map();
    process.on("unhandledRejection", (_, promise) => console.log(names.get(promise)));
    const start = (name, ...args) => names.set(go(...args), name);
    const soon = () => withTimeout(background(), 200)[0];
    const limiter = new RateLimiter(0.001);
    limiter.tryTake();
    const calls = {
      take: (ctx) => limiter.take(ctx),
      retry: (ctx) => retry(() => Promise.reject(new Error("down")), { ctx }),
    };
    for (const [name, call] of Object.entries(calls)) {
      start(name + " under the caller's deadline", call, soon());
      start(name + " under its own deadline", () => call(soon()));
    }
    const hang = (ctx) => sleep(Infinity, ctx);
    start("attempts that time out", () => retry(hang, { timeout: 1, baseMs: 0 }));
    const flights = new SingleFlight({ timeout: 200 });
    start("a flight's first caller", () => flights.do("key", hang));
    start("a flight's later caller", () => flights.do("key", hang));
  `);
  expect(stderr).toBe("");
  expect(stdout.trim().split("\n").sort()).toEqual([
    "a flight's first caller",
    "a flight's later caller",
    "attempts that time out",
    "retry under its own deadline",
    "take under its own deadline",
  ]);
});
