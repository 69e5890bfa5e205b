import { equal } from "node:assert/strict";
import { checkSum, range, together, using } from "../shapes.js";

const DELIVERIES = 2_000_000;
/** Values that each receiver is behind when it catches up. */
const BACKLOG = 20;

/** `connect` gives the receivers' channels, and a function that sends one value to all. */
const fanningOut = (receivers, connect) => async (count) => {
  const [channels, publish] = connect(await import("gopark"), receivers);
  return () => {
    let [elapsed, received] = [0, 0];
    for (let sent = 0; sent < count; sent += BACKLOG * receivers) {
      const start = performance.now();
      for (let i = 0; i < BACKLOG; i++) publish(i);
      elapsed += performance.now() - start;
      for (const ch of channels) while (ch.tryRecv()) received++;
    }
    equal(received, count);
    return { value: (elapsed * 1e6) / count, timerDelay: "none" };
  };
};

const publishing = (receivers) => ({
  name: `Broadcast.publish, for each of ${receivers.toLocaleString("en")} subscribers`,
  operations: DELIVERIES,
  contenders: {
    gopark: fanningOut(receivers, ({ Broadcast }) => {
      const broadcast = new Broadcast();
      return [range(receivers).map(() => broadcast.subscribe()), (i) => broadcast.publish(i)];
    }),
    "a trySend for each": fanningOut(receivers, ({ Chan }) => {
      const channels = range(receivers).map(() => new Chan(1024));
      const publish = (i) => {
        for (const ch of channels) ch.trySend(i);
      };
      return [channels, publish];
    }),
  },
  targets: [{ peers: ["a trySend for each"], times: 1 }],
});

/** The same number of operations at a small and a large size, which should cost about the same. */
const atTwoSizes = (name, round) => ({
  name,
  operations: 100_000,
  contenders: Object.fromEntries(
    [1000, 100_000].map((size) => [
      `gopark, ${size.toLocaleString("en")} at once`,
      using(async (gopark, count) => {
        for (let done = 0; done < count; done += size) await round(gopark, size);
      }),
    ]),
  ),
});

export default [
  ...[10, 10_000].map(publishing),
  atTwoSizes("Broadcast: subscribe, receive and leave", async ({ Broadcast }, size) => {
    const broadcast = new Broadcast({ replay: 1 });
    broadcast.publish(1);
    for (const subscription of range(size).map(() => broadcast.subscribe())) {
      equal(await subscription.recv(), 1);
      subscription[Symbol.dispose]();
    }
    equal(broadcast.size, 0);
  }),
  atTwoSizes("send to a channel that drops its oldest", async ({ Chan }, size) => {
    const ch = new Chan(size / 2, { overflow: "dropOldest" });
    for (let i = 0; i < size; i++) await ch.send(i);
    equal(ch.dropped, size / 2);
  }),
  atTwoSizes("KeyedMutex: hold a key each", async ({ KeyedMutex }, size) => {
    const locks = new KeyedMutex();
    await together(size, (key) => locks.lock(key));
    equal(locks.tryLock(0), false);
    for (let key = 0; key < size; key++) locks.unlock(key);
  }),
  atTwoSizes("RateLimiter: wait, pause and setRate", async (gopark, size) => {
    const limiter = new gopark.RateLimiter(1e-3, 2);
    const [ctx, cancel] = gopark.withTimeout(gopark.background(), 1e12);
    const takes = together(size, (i) => {
      limiter.setRate(1e-3 + i / 1e9);
      limiter.pause(0);
      return limiter.take(2, ctx);
    });
    limiter.setRate(Infinity);
    await takes.finally(cancel);
  }),
  atTwoSizes("RateLimiter.perWindow: fill the window", async ({ RateLimiter }, size) => {
    const limiter = RateLimiter.perWindow(size, 60_000);
    for (let i = 0; i < size; i++) await limiter.take();
    equal(limiter.tryTake(), false);
  }),
  atTwoSizes("retry with a timeout: fail once", async ({ retry }, size) => {
    const options = { timeout: 60_000, retryIf: () => true, delay: () => 0 };
    const results = await together(size, (i) =>
      retry((_, attempt) => (attempt === 0 ? Promise.reject(i) : i), options),
    );
    checkSum(
      results.reduce((sum, i) => sum + i),
      size,
    );
  }),
  atTwoSizes("SingleFlight with a timeout: do and forget", async ({ SingleFlight }, size) => {
    const flights = new SingleFlight({ timeout: 60_000 });
    const results = await together(size, (i) => {
      flights.forget(i >> 1);
      return flights.do(i >> 1, () => i);
    });
    checkSum(
      results.reduce((sum, i) => sum + i),
      size,
    );
  }),
];
