import { background, Chan, go, sleep, withCancel } from "gopark";
import { explore, synctest } from "gopark/testing";
import { Threads } from "gopark/threads";
import { expect, test } from "vitest";
import { collect } from "../support/services.js";
import { fixture, startPool } from "../threads/support.js";

test("the clock waits for a Threads call, from the thread's start to its close", async () => {
  await synctest(async () => {
    const sleeper = go(() => sleep(1));
    const threads = new Threads(fixture("tasks"), { procs: 1 });
    const slow = String(({ sleep }) => sleep(30).then(() => "done"));
    expect(await threads.go("run", slow)).toBe("done");
    await threads.close();
    expect(performance.now()).toBe(0);
    await sleeper;
  });
});

test("idle threads neither hold the clock nor hide a deadlock", async () => {
  const threads = startPool({ procs: 1 });
  const run = synctest(async () => {
    await threads.go("id");
    await sleep(60_000);
    await new Chan().recv();
  });
  await expect(run).rejects.toThrow("deadlock");
});

test("a failed call that nobody handles fails the test", async () => {
  const threads = startPool({ procs: 1 });
  const run = synctest(async () => {
    threads.run(() => Promise.reject(new Error("boom")));
    await sleep(1);
  });
  await expect(run).rejects.toThrow("boom");
});

test("crossed channels and cancellation work under many schedules", async () => {
  const threads = startPool({ procs: 1 });
  async function count(_, _ctx, numbers) {
    for (let i = 0; ; i++) await numbers.send(i);
  }
  await explore(
    async () => {
      const [ctx, cancel] = withCancel(background());
      const numbers = new Chan();
      const counting = threads.run(count, ctx, numbers);
      expect([await numbers.recv(), await numbers.recv()]).toEqual([0, 1]);
      cancel();
      await expect(counting).rejects.toThrow("context canceled");
    },
    { runs: 30 },
  );
});

test("the clock waits for a stream's next value, and moves while the stream waits", async () => {
  const threads = startPool({ procs: 1 });
  await synctest(async () => {
    const rows = Array.from({ length: 600 }, (_, id) => id);
    for await (const _ of threads.stream("echo", rows)) await sleep(10);
    for await (const _ of threads.map("echo", rows)) await sleep(10);
    expect(performance.now()).toBe(12_000);
  });
});

async function feedSlowly(numbers) {
  for (let n = 1; n <= 20; n++) await sleep(60_000).then(() => numbers.send(n));
  numbers.close();
}

async function sum(_, numbers) {
  let total = 0;
  for await (const n of numbers) total += n;
  return total;
}

test.each([0, 4])(
  "the clock moves while a call waits for a channel of capacity %i",
  async (cap) => {
    const threads = startPool({ procs: 1 });
    async function program() {
      const numbers = new Chan(cap);
      go(feedSlowly, numbers);
      expect([await threads.run(sum, numbers), performance.now()]).toEqual([210, 20 * 60_000]);
    }
    await synctest(program);
    await explore(program, { runs: 3 });
  },
);

test("and while a stream, or a close, waits for such a call", async () => {
  await synctest(async () => {
    const threads = new Threads(fixture("tasks"), { procs: 1 });
    const [streamed, summed] = [new Chan(), new Chan()];
    go(feedSlowly, streamed);
    expect(await collect(threads.stream("run", "(_, ch) => ch", streamed))).toHaveLength(20);
    go(feedSlowly, summed);
    const total = threads.go("run", String(sum), summed);
    await threads.close();
    expect([await total, performance.now()]).toEqual([210, 40 * 60_000]);
  });
});

test.each([false, true])(
  "a call that computes beside a blocked receive holds the clock (yielding: %s)",
  async (yielding) => {
    const threads = startPool({ procs: 1 });
    async function compute({ gosched }, stop, yielding) {
      stop.recv();
      for (const end = performance.now() + 50; performance.now() < end; ) {
        if (yielding) await gosched();
      }
    }
    await synctest(async () => {
      const sleeper = go(() => sleep(1));
      await threads.run(compute, new Chan(), yielding);
      expect(performance.now()).toBe(0);
      await sleeper;
    });
  },
);

test("so does one that another call on its thread has woken", async () => {
  const threads = startPool({ procs: 1 });
  async function compute({ gosched }, stop) {
    stop.recv();
    await new Promise((resolve) => Object.assign(globalThis, { resolve }));
    for (const end = performance.now() + 50; performance.now() < end; ) await gosched();
  }
  await synctest(async () => {
    const computing = threads.run(compute, new Chan());
    await sleep(1);
    const sleeper = go(() => sleep(1));
    await threads.run(() => globalThis.resolve());
    await computing;
    expect(performance.now()).toBe(1);
    await sleeper;
  });
});
