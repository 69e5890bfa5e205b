import { Chan, GoPool, go, gosched, shouldYield, sleep, stats } from "gopark";
import { goroutines, trace } from "gopark/debug";
import { synctest } from "gopark/testing";
import { expect, test } from "vitest";

function tracksOf(events) {
  const named = events.filter(({ name }) => name === "thread_name");
  return named.map(({ tid, args }) => ({
    tid,
    name: /\((.*)\)/.exec(args.name)[1],
    spans: events.filter((event) => event.tid === tid && event.ph === "X"),
  }));
}

/** Each arrow as the spans that its ends lie in. */
function arrowsOf(events) {
  const tracks = tracksOf(events);
  function place({ tid, ts }) {
    const { name, spans } = tracks.find((track) => track.tid === tid);
    return `${name} ${spans.find((span) => span.ts <= ts && ts < span.ts + span.dur)?.name}`;
  }
  return events
    .filter(({ ph }) => ph === "s")
    .map((tail) => {
      const head = events.find(({ ph, id }) => ph === "f" && id === tail.id);
      expect(head.ts).toBeGreaterThan(tail.ts);
      return `${tail.name}: ${place(tail)} -> ${place(head)}`;
    });
}

async function handOver() {
  const channel = new Chan();
  const received = go(function consumer() {
    return channel.recv();
  });
  go(function producer() {
    channel.trySend(42);
  });
  return await received;
}

test("shows each goroutine's spans, and an arrow from waker to woken", async () => {
  const { result, events } = await trace(handOver);
  expect(result).toBe(42);
  const { spans } = tracksOf(events).find(({ name }) => name === "consumer");
  expect(spans.map(({ name }) => name).slice(0, 5)).toEqual([
    "runnable",
    "running",
    "blocked: chan receive",
    "runnable",
    "running",
  ]);
  expect(spans[2].args.at).toMatch(/^consumer .*trace\.test\.ts:\d+/);
  expect(arrowsOf(events)).toEqual([
    "go: outside any goroutine running -> handOver running",
    "go: handOver running -> consumer running",
    "go: handOver running -> producer running",
    "wake: producer running -> consumer running",
  ]);
  expect(JSON.parse(JSON.stringify(events))).toEqual(events);
});

test("a track has no gap or overlap, and one goroutine runs at a time", async () => {
  const { events } = await trace(async () => {
    const pool = new GoPool(3);
    const results = new Chan();
    async function task() {
      await sleep(1);
      await new Promise(setImmediate);
      await results.send(1);
    }
    for (let i = 0; i < 20; i++) pool.run(task);
    for (let i = 0; i < 20; i++) await results.recv();
    await pool.close();
  });
  const tasks = tracksOf(events).filter(({ name }) => name === "task");
  expect(tasks).toHaveLength(20);
  expect(tasks.at(-1).spans[0].name).toBe("blocked: GoPool.run");
  const ends = (spans) => spans.slice(0, -1).map(({ ts, dur }) => ts + dur);
  for (const task of tasks) {
    // Once it has ended, a task runs once more to pass on its slot.
    const spans = task.spans.slice(0, -1);
    expect(spans.slice(1).map(({ ts }) => ts)).toEqual(ends(spans));
  }
  const runs = events.filter(({ name }) => name === "running");
  expect(ends(runs).filter((end, i) => end > runs[i + 1].ts)).toEqual([]);
});

test("shows work as running, before and after other awaits, and each preemption", async () => {
  function spin(ms) {
    for (const end = performance.now() + ms; performance.now() < end; );
  }
  const before = stats().preemptions;
  const { events } = await trace(async function cruncher() {
    for (let i = 0; i < 3; i++) {
      shouldYield();
      spin(15);
      await gosched();
    }
    await new Promise((resolve) => setTimeout(resolve, 5));
    spin(15);
  });
  const { spans } = tracksOf(events).find(({ name }) => name === "cruncher");
  expect(
    spans.filter(({ name, dur }) => name === "running" && dur >= 14_900).length,
  ).toBeGreaterThanOrEqual(4);
  expect(spans.map(({ name }) => name)).toContain("awaiting");
  const preemptions = events.filter(({ name }) => name === "preempt").length;
  expect(preemptions).toBeGreaterThanOrEqual(3);
  expect(preemptions).toBe(stats().preemptions - before);
});

test("works inside synctest, and around it", async () => {
  const inside = await synctest(() => trace(handOver));
  const around = await trace(() => synctest(handOver));
  for (const { events } of [inside, around]) {
    expect(arrowsOf(events)).toContain("wake: producer running -> consumer running");
  }
});

test("fails as its function does, and stops recording either way", async () => {
  const failure = new Error("no");
  await expect(trace(() => Promise.reject(failure))).rejects.toBe(failure);
  await expect(trace("fn")).rejects.toThrow('fn must be a function, got "fn"');
  await trace(() => {});
  expect(goroutines).toThrow(/not being recorded/);
});
