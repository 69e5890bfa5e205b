import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";

// The scheduler's real clock is replaced, so each test decides how long its goroutines "run".
const time = vi.hoisted(() => ({ now: 0, readings: 0 }));
vi.mock("../../src/runtime/event-loop.js", async (original) => ({
  ...(await original()),
  realNow() {
    time.readings++;
    return time.now;
  },
}));

const { Chan, configure, GoPool, go, gosched, Mutex, select, shouldYield, sleep, stats, limit } =
  await import("gopark");
const { RunQueue } = await import("../../src/runtime/run-queue.js");
const { settle } = await import("../support/settle.js");

const range = (length) => Array.from({ length }, (_, i) => i);
const readyCall = () => select({}, { default: true });

async function earnFullCredit() {
  for (let i = 0; i < 1000; i++) await readyCall();
}

/** The most time that passed between two turns of the event loop while `work` ran. */
async function longestHold(work) {
  let [last, longest, running] = [time.now, 0, true];
  const turn = () => {
    longest = Math.max(longest, time.now - last);
    last = time.now;
    if (running) setImmediate(turn);
  };
  turn();
  await work();
  running = false;
  turn();
  return longest;
}

beforeEach(async () => {
  configure({ timeSlice: 10 });
  await earnFullCredit();
  await settle();
});

describe("run queues", () => {
  test("the local queue holds 256, and overflows into the global one", async () => {
    const all = range(1000).map((i) => go(() => i));
    expect(stats()).toMatchObject({ goroutines: 1000, localQueue: 256, globalQueue: 744 });
    expect(await Promise.all(all)).toEqual(range(1000));
    expect(stats()).toMatchObject({ goroutines: 0, localQueue: 0, globalQueue: 0 });
  });

  test("every 61st tick serves the global queue, as does any tick with the local one empty", () => {
    const queue = new RunQueue();
    for (const _ of range(130)) queue.put("local");
    for (const _ of range(4)) queue.global.push("global");
    const ticks = range(134).filter(() => queue.take() === "global");
    expect(ticks.map((index) => index + 1)).toEqual([61, 122, 133, 134]);
  });

  test("a goroutine that yields is not starved by a local queue that never empties", async () => {
    let spawned = 0;
    let resumedAt: number | undefined;
    const respawn = () => {
      if (++spawned < 5000) go(respawn);
    };
    for (const _ of range(100)) go(respawn);
    gosched().then(() => {
      resumedAt = spawned;
    });
    await settle();
    expect(resumedAt).toBeLessThanOrEqual(60);
  });

  test("runnext: with credit, a woken goroutine goes ahead of the local queue", async () => {
    const order = [];
    const ch = new Chan();
    ch.recv().then(() => order.push("woken"));
    do await earnFullCredit();
    while (stats().localQueue > 0);
    go(() => order.push("queued"));
    ch.trySend(1);
    expect(stats().localQueue).toBe(1);
    await settle();
    expect(order.toSorted()).toEqual(["queued", "woken"]);
    expect(order[0]).toBe("woken");
  });

  test("a freshly woken goroutine overtakes 1,000 that keep yielding, and those still run", async () => {
    const turns = range(1000).map(() => 0);
    let total = 0;
    let stop = false;
    for (const id of range(1000)) {
      go(async () => {
        for (; !stop; turns[id]++, total++) await gosched();
      });
    }
    const ch = new Chan();
    for (const _ of range(20)) {
      const woken = ch.recv().then(() => total);
      await gosched();
      const atWake = total;
      ch.trySend(1);
      expect((await woken) - atWake).toBeLessThanOrEqual(32);
    }
    stop = true;
    await settle();
    expect(Math.min(...turns)).toBeGreaterThanOrEqual(15);
  });

  test("a burst of wake-ups goes through the queues, not all into the microtask queue", async () => {
    const ch = new Chan();
    for (const _ of range(100_000)) ch.recv();
    await earnFullCredit();
    while (ch.trySend(1));
    expect(stats().localQueue + stats().globalQueue).toBeGreaterThanOrEqual(100_000 - 32);
    await settle();
  });
});

describe("the slice", () => {
  test("shouldYield turns true when it is spent, and false in the next", async () => {
    time.now += 1000;
    expect(shouldYield()).toBe(false);
    time.now += 9;
    expect(shouldYield()).toBe(false);
    time.now += 1;
    expect(shouldYield()).toBe(true);
    const { preemptions } = stats();
    await gosched();
    expect(shouldYield()).toBe(false);
    expect(stats().preemptions).toBe(preemptions + 1);
  });

  test("a goroutine that has spent it is preempted to the global queue", async () => {
    await readyCall();
    time.now += 10;
    const preempted = readyCall();
    expect(stats()).toMatchObject({ localQueue: 0, globalQueue: 1 });
    await preempted;
  });

  test("a slow moment does not let a fake clock jump past a goroutine", async () => {
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    let finished = false;
    go(async () => {
      for (const _ of range(5)) await readyCall().then(work(12));
      await sleep(100);
      finished = true;
    });
    await vi.advanceTimersByTimeAsync(1000);
    expect(finished).toBe(true);
  });

  test("its length can be configured", async () => {
    configure({ timeSlice: 50 });
    const held = await longestHold(async () => {
      for (const _ of range(200)) {
        await readyCall();
        time.now += 2;
      }
    });
    expect(held).toBe(50);
  });

  test("the clock is read at most 32 scheduling points apart, and not much more often", async () => {
    await earnFullCredit();
    const start = time.readings;
    let [seen, gap, longestGap] = [start, 0, 0];
    for (const _ of range(3200)) {
      await readyCall();
      gap = time.readings === seen ? gap + 1 : 1;
      seen = time.readings;
      longestGap = Math.max(longestGap, gap);
    }
    expect(longestGap).toBeLessThanOrEqual(32);
    expect(time.readings - start).toBeLessThanOrEqual(110);
  });

  test("every scheduling point counts as a switch", async () => {
    const { switches } = stats();
    for (const _ of range(500)) await readyCall();
    expect(stats().switches).toBe(switches + 500);
  });

  const work = (ms) => () => {
    time.now += ms;
  };
  const loads = {
    async "a ping-pong"() {
      const ch = new Chan();
      const player = (move) => async () => {
        for (const _ of range(20_000)) await move().then(work(0.01));
      };
      await Promise.all([go(player(() => ch.send(1))), go(player(() => ch.recv()))]);
    },
    async "a loop on a free mutex"() {
      const mutex = new Mutex();
      for (const _ of range(20_000)) await mutex.withLock(work(0.01));
    },
    "100,000 spawns": () => Promise.all(range(100_000).map(() => go(work(0.005)))),
    "500 tasks of 2 ms": () => Promise.all(range(500).map(() => go(work(2)))),
    "500 tasks of 2 ms in a pool": () => {
      const pool = new GoPool(100);
      return Promise.all(range(500).map(() => pool.run(async () => work(2)())));
    },
    async "a close that wakes 500 tasks of 2 ms"() {
      const ch = new Chan();
      const woken = range(500).map(() => ch.recv().then(work(2)));
      ch.close();
      await Promise.all(woken);
    },
    async "a cleared limit whose 500 callers each take 2 ms"() {
      const limited = limit(1);
      const calls = range(500).map(() => limited(() => {}).catch(work(2)));
      limited.clearQueue();
      await Promise.all(calls);
    },
    async "one long sendAll"() {
      const slow = {
        [Symbol.iterator]: () => ({ next: () => ({ done: work(2)() ?? time.now > end }) }),
      };
      const end = time.now + 500;
      await new Chan(Infinity).sendAll(slow);
    },
  };

  test.each(Object.entries(loads))(
    "under %s the event loop is held for about one slice",
    async (_, load) => {
      const held = await longestHold(async () => {
        await earnFullCredit();
        await load();
      });
      expect(held).toBeGreaterThanOrEqual(10);
      expect(held).toBeLessThanOrEqual(20);
    },
  );
});
