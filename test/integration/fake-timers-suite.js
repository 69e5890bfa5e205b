/** Tests as a user would write them. `advance(ms)` moves the runner's fake clock. */
import assert from "node:assert/strict";

export function userTests(gopark, advance) {
  const { background, batches, Chan, ErrGroup, limit, merge, RateLimiter } = gopark;
  const { retry, SingleFlight, sleep, withTimeout } = gopark;

  return {
    async "tasks and channels run without advancing time"() {
      const group = new ErrGroup(background(), { limit: 2 });
      const run = limit(2);
      const flights = new SingleFlight();
      let sum = 0;
      // Enough to spend several time slices.
      const inputs = [1, 2].map((value) => Chan.from(Array(20_000).fill(value)));
      for await (const value of merge(inputs)) {
        await group.go(() => run(() => flights.do({}, () => (sum += value))));
      }
      await group.wait();
      assert.equal(sum, 60_000);
    },

    async "advancing 1 s expires a 1 s context, and the group under it"() {
      const [ctx] = withTimeout(background(), 1000);
      const group = new ErrGroup(ctx);
      await group.go((ctx) => sleep(5000, ctx));
      await advance(999);
      assert.equal(ctx.err(), undefined);
      await advance(1);
      await assert.rejects(group.wait(), { name: "TimeoutError" });
    },

    async "a rate limiter refills"() {
      const limiter = new RateLimiter(1 / 3600);
      await limiter.take();
      const next = limiter.take();
      await advance(3_600_000);
      await next;
      assert.equal(limiter.tryTake(), false);
    },

    async "retry pauses"() {
      const failed = new Chan(1);
      const result = retry((_, attempt) => attempt || Promise.reject(new Error("down")), {
        baseMs: 3_600_000,
        maxDelayMs: Infinity,
        onError: () => failed.trySend(),
      });
      await failed.recv();
      await advance(3_600_000);
      assert.equal(await result, 1);
    },

    async "a batch lingers"() {
      const ch = new Chan();
      const batch = batches(ch, { size: 10, linger: 3_600_000 }).next();
      await ch.sendAll([1, 2]);
      await advance(3_600_000);
      assert.deepEqual((await batch).value, [1, 2]);
    },
  };
}
