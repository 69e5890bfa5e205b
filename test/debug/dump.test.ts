import { readFileSync } from "node:fs";
import { Chan, Cond, go, gosched, Mutex, RWMutex, Semaphore, select, sleep } from "gopark";
import { disable, dump, enable, goroutines } from "gopark/debug";
import { settled, synctest } from "gopark/testing";
import { afterEach, describe, expect, test } from "vitest";
import { formatDuration } from "../../src/debug/format.js";
import { settle } from "../support/settle.js";

const source = readFileSync(import.meta.filename, "utf8").split("\n");

/** Puts the text of the line in place of each frame that lies in this file. */
function quoteFrames(text) {
  return text.replace(
    /at .*dump\.test\.ts:(\d+):\d+\)?$/gm,
    (_, line) => `> ${source[line - 1].trim()}`,
  );
}

const reportOf = (fn) => synctest(fn).catch((error) => quoteFrames(error.message));

/** What `goroutines` gives once all that `start` starts is blocked. */
async function listAfter(start) {
  let list: unknown[];
  await reportOf(async () => {
    await start();
    await settled();
    list = goroutines();
  });
  return list;
}

afterEach(disable);

test("a deadlock says who is blocked, on what, for how long, where, and who holds the lock", async () => {
  async function transfer(from, to, pause) {
    await from.lock();
    await sleep(pause);
    await to.lock();
  }
  const report = await reportOf(async () => {
    const [a, b] = [new Mutex(), new Mutex()];
    const first = go(transfer, a, b, 500);
    const second = go(transfer, b, a, 90_000);
    await Promise.all([first, second]);
  });
  expect(report).toBe(`all goroutines are asleep - deadlock!

goroutine 1 (main) [await goroutine 2, 1m30s]:
    > await Promise.all([first, second]);
  created
    > const reportOf = (fn) => synctest(fn).catch((error) => quoteFrames(error.message));

goroutine 2 (transfer) [Mutex.lock, 1m29.5s]:
    > await to.lock();
  lock held by goroutine 3 (transfer)
    > await from.lock();
  created by goroutine 1
    > const first = go(transfer, a, b, 500);

goroutine 3 (transfer) [Mutex.lock, 0ms]:
    > await to.lock();
  lock held by goroutine 2 (transfer)
    > await from.lock();
  created by goroutine 1
    > const second = go(transfer, b, a, 90_000);`);
});

test("a stack goes through the callers that await, and leaves out our frames", async () => {
  const lock = new Mutex();
  const changed = new Cond(lock);
  async function inner() {
    await lock.lock();
    await changed.wait();
  }
  async function outer() {
    await inner();
  }
  const report = await reportOf(async () => {
    go(outer);
    await settled();
    lock.tryLock();
    changed.signal();
  });
  expect(report).toBe(`the test has returned, but 1 goroutine has not finished

goroutine 2 (outer) [Mutex.lock, 0ms]:
    > await changed.wait();
    > await inner();
  lock held by goroutine 1 (main), which has ended
    > lock.tryLock();
  created by goroutine 1
    > go(outer);`);
});

test("await is told from a mere handler", async () => {
  const list = await listAfter(() => {
    const stuck = go(() => select({}));
    go(async () => await stuck);
    go(async () => {
      stuck.catch(() => {});
      await new Promise(() => {});
    });
  });
  expect(list.map(({ state, waits }) => [state, ...waits.map(({ on }) => on)])).toEqual([
    ["running"],
    ["blocked", "select"],
    ["awaiting", "await goroutine 2"],
    ["awaiting"],
  ]);
});

describe("holders", () => {
  const holders = (list) =>
    list.at(-1).waits[0].heldBy.map(({ id, holds, count }) => `${id}: ${count} ${holds}`);

  test.each([Mutex, RWMutex])("follow a lock that is handed on", async (Lock) => {
    const lock = new Lock();
    const list = await listAfter(async () => {
      await lock.lock();
      go(() => lock.lock());
      go(() => lock.lock());
      await settled();
      lock.unlock();
    });
    expect(holders(list)).toEqual(["2: 1 lock"]);
  });

  test("are the readers that have not left", async () => {
    const lock = new RWMutex();
    const list = await listAfter(async () => {
      await lock.lock();
      go(() => lock.rLock());
      go(() => lock.withRLock(() => {}));
      await settled();
      lock.unlock();
      await lock.rLock();
      go(() => lock.lock());
    });
    expect(holders(list)).toEqual(["2: 1 read lock", "1: 1 read lock"]);
  });

  test("lose the oldest permits when another goroutine releases", async () => {
    const permits = new Semaphore(5);
    const list = await listAfter(async () => {
      await go(() => permits.acquire(2));
      await go(() => permits.acquire(3));
      go(() => permits.acquire(3));
      await settled();
      permits.release(3);
      go(() => permits.acquire(1));
    });
    expect(holders(list)).toEqual(["3: 2 permit", "4: 3 permit"]);
  });
});

test("10,000 writers behind 10,000 readers make a short report", async () => {
  const lock = new RWMutex();
  const report = await reportOf(() => {
    for (let i = 0; i < 10_000; i++) go(() => lock.rLock());
    for (let i = 0; i < 10_000; i++) go(() => lock.lock());
  });
  expect(report).toContain("but 10000 goroutines have not finished");
  expect(report.match(/^goroutine /gm)).toHaveLength(1);
  expect(report).toContain("and 9990 more holders");
  expect(report).toContain("and 9999 more like it [RWMutex.lock, oldest 0ms]");
});

test("a function's name cannot forge a line or reach the terminal", async () => {
  const name = "x\n    at forged (a.js:1:1)\u001b[2J\u2028";
  const named = { [name]: async () => await select({}) }[name];
  const report = await synctest(() => void go(named)).catch((error) => error.message);
  expect(report).toContain(
    "goroutine 2 (x\\u000a    at forged (a.js:1:1)\\u001b[2J\\u2028) [select",
  );
  expect(report).not.toMatch(/^ *at forged/m);
  expect(report.replaceAll("\n", "")).toMatch(/^[ -~]*$/);
});

describe("outside synctest", () => {
  test("recording must be on", () => {
    expect(goroutines).toThrow(/call monitor\(\) or enable\(\)/);
    enable();
    enable();
    expect(goroutines()).toEqual([]);
    disable();
    expect(goroutines).toThrow(/not being recorded/);
  });

  test("a goroutine is listed from its start to its end, with every call that it is blocked in", async () => {
    enable();
    const [a, b] = [new Chan(), new Chan()];
    const done = go(async function both() {
      await Promise.all([a.recv(), b.send(1)]);
    });
    expect(goroutines()).toMatchObject([{ id: 1, name: "both", state: "runnable", waits: [] }]);
    await settle();
    expect(goroutines()).toMatchObject([
      {
        state: "blocked",
        waits: [{ on: "chan receive" }, { on: "chan send" }],
        createdBy: { id: 0 },
      },
    ]);
    await Promise.all([a.send(1), b.recv(), done]);
    expect(goroutines()).toEqual([]);
  });

  test("a call made outside any goroutine is listed under 0", async () => {
    enable();
    const channel = new Chan();
    const received = channel.recv();
    expect(quoteFrames(dump())).toMatch(
      /^goroutine 0 \(outside any goroutine\) \[chan receive, .*s\]:\n {4}> const received/,
    );
    channel.close();
    await received;
  });

  test("it outlasts a synctest, whose leaks it does not keep", async () => {
    enable();
    await reportOf(() => void go(() => select({})));
    expect(goroutines()).toEqual([]);
  });

  test("goroutines that have ended are not kept alive", async () => {
    enable();
    const lock = new Mutex();
    const result = new WeakRef(await go(() => lock.withLock(() => gosched().then(() => ({})))));
    await settle();
    gc();
    expect(result.deref()).toBeUndefined();
  });
});

test.each([
  [0.4, "0ms"],
  [999.6, "1s"],
  [1500, "1.5s"],
  [60_000, "1m0s"],
  [7_230_000, "2h0m30s"],
])("%d ms reads as %s", (ms, text) => expect(formatDuration(ms)).toBe(text));

test("a goroutine that starts its successor is not kept alive by the recording", async () => {
  const [reached, finish] = [new Chan(), new Chan()];
  let first: WeakRef<object>;
  function relay(baton, left) {
    first ??= new WeakRef(baton);
    if (left > 0) go(relay, {}, left - 1);
    else reached.send(1).then(() => finish.recv());
  }
  enable();
  try {
    go(relay, {}, 10);
    await reached.recv();
    await settle();
    gc();
    expect(first.deref()).toBeUndefined();
  } finally {
    finish.close();
    disable();
  }
});
