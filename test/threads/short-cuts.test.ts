/** Buffered crossed channels, once they are busy enough to do without round trips. */
import fc from "fast-check";
import { Broadcast, background, Chan, withCancel } from "gopark";
import { ThreadLostError } from "gopark/threads";
import { expect, test } from "vitest";
import { errorOf, Gate, startPool, until } from "./support.js";

const range = (length, from = 0) => Array.from({ length }, (_, i) => from + i);
const WARM = 40;

function filled(count, capacity = count, options = undefined) {
  const ch = new Chan(capacity, options);
  for (const value of range(count)) ch.trySend(value);
  return ch;
}

function drained(ch) {
  const values = [];
  for (let got = ch.tryRecv(); got?.[1]; got = ch.tryRecv()) values.push(got[0]);
  return values;
}

/** Warms `ch` up, waits at the gate, and then does `more` operations without asking home. */
async function useWhileHomeIsBusy(_, ch, gate, sends, more) {
  const seen = [];
  for (let i = 0; i < 40; i++) seen.push(await (sends ? ch.send(i) : ch.recv()));
  for (gate.store(1); gate.load() === 1; );
  for (let i = 40; i < 40 + more; i++) seen.push(await (sends ? ch.send(i) : ch.recv()));
  for (gate.store(3); gate.load() === 3; );
  if (gate.load() === 9) process.exit(1);
  return seen;
}

/** Home does not return to its event loop while the worker does them. */
async function useShortCut(ch, sends, more) {
  const gate = new Gate();
  const call = startPool({ procs: 1 }).run(useWhileHomeIsBusy, ch, gate, sends, more);
  await gate.reached();
  gate.open();
  for (const end = Date.now() + 20_000; gate.load() !== 3 && Date.now() < end; );
  expect(gate.load()).toBe(3);
  return { call, finish: () => gate.store(4), die: () => gate.store(9) };
}

test("sends need no round trip, show at once, and outlive their thread", async () => {
  const ch = new Chan(100);
  const { call, die } = await useShortCut(ch, true, 60);
  expect([ch.len, ch.trySend("no room")]).toEqual([100, false]);
  die();
  expect(await errorOf(call)).toBeInstanceOf(ThreadLostError);
  expect(drained(ch)).toEqual(range(100));
});

test("receives need no round trip, and what a dead thread had not received stays", async () => {
  const ch = filled(100);
  const { call, die } = await useShortCut(ch, false, 10);
  expect(ch.len).toBe(50);
  die();
  expect(await errorOf(call)).toBeInstanceOf(ThreadLostError);
  expect(drained(ch)).toEqual(range(50, 50));
});

test("a close comes after the sends that had returned", async () => {
  const ch = new Chan(100);
  const { call, finish } = await useShortCut(ch, true, 5);
  ch.close();
  finish();
  await call;
  expect(drained(ch)).toEqual(range(45));
});

test("a value is not held back while its producer computes, nor room while its consumer does", async () => {
  const [output, input, gate] = [new Chan(100), filled(100), new Gate()];
  const stall = async (_, output, input, gate) => {
    for (let i = 0; i < 41; i++) await output.send(await input.recv());
    while (gate.load() === 0);
  };
  const call = startPool({ procs: 1 }).run(stall, output, input, gate);
  const refilled = input.sendAll(range(41));
  for (const value of range(41)) expect(await output.recv()).toBe(value);
  await refilled;
  gate.open();
  await call;
});

test("a cancelled call can use no short cut", async () => {
  const [output, input, gate] = [new Chan(100), filled(100), new Gate()];
  const [ctx, cancel] = withCancel(background());
  const persist = async (_, output, input, gate) => {
    for (let i = 0; i < 40; i++) await output.send(await input.recv());
    for (gate.store(1); gate.load() === 1; );
    await Promise.allSettled([output.send(0), input.recv()]);
    gate.store(3);
  };
  startPool({ procs: 1 }).run(persist, output, input, gate, ctx);
  await gate.reached();
  cancel();
  gate.open();
  await until(() => gate.load() === 3);
  expect([output.len, input.len]).toEqual([WARM, 100 - WARM]);
});

test("values of every kind keep their order and their class, and getters run once", async () => {
  const kinds = [
    (n) => n,
    (n) => [n],
    (n) => Buffer.from([n]),
    (n) => "é".repeat(n * 9),
    () => undefined,
    (n) => Object.assign(new RangeError(), { code: n }),
  ];
  const values = range(240).map((n) => kinds[n % kinds.length](n));
  let reads = 0;
  const counted = range(100).map(() => ({
    get n() {
      return ++reads;
    },
  }));
  const [input, output] = [new Chan(64), new Chan(Infinity)];
  const relay = async (_, input, output) => {
    for await (const value of input) await output.send(value);
  };
  const call = startPool({ procs: 1 }).run(relay, input, output);
  await input.sendAll([...values, ...counted]);
  input.close();
  await call;
  expect(drained(output)).toStrictEqual([...values, ...range(100, 1).map((n) => ({ n }))]);
});

test.each([
  ["dropOldest", range(10, 990)],
  ["dropNewest", range(10)],
])("%s drops what it would at home", async (overflow, kept) => {
  const ch = new Chan(10, { overflow });
  const flood = async (_, ch) => {
    for (let i = 0; i < 1000; i++) await ch.send(i);
    return ch.dropped;
  };
  expect(await startPool({ procs: 1 }).run(flood, ch)).toBe(990);
  expect(drained(ch)).toEqual(kept);
});

test("a subscriber in a worker gets, in order, each value that was not dropped", async () => {
  const news = new Broadcast();
  const subscription = news.subscribe({ capacity: 32, overflow: "dropOldest" });
  const collect = async (_, ch) => {
    const seen = [];
    for await (const value of ch) seen.push(value);
    return seen;
  };
  const call = startPool({ procs: 1 }).run(collect, subscription);
  for (const value of range(20_000)) {
    news.publish(value);
    if (value % 45 === 0) await new Promise(setImmediate);
  }
  news.close();
  const seen = await call;
  expect(seen.length + subscription.dropped).toBe(20_000);
  expect(seen).toEqual([...new Set(seen)].sort((a, b) => a - b));
});

/** Notes in `ledger` each value that it has sent or received, and now and then gives up or dies. */
async function party({ background, select, withCancel }, ch, ledger, base, plan, dies) {
  const last = new Map();
  for (let turn = 0, next = base; turn < plan.length * 40; turn++) {
    const way = plan[turn % plan.length];
    const [ctx, cancel] = withCancel(background());
    const wrap = (n) => (n % 5 ? n : [n]);
    const ways =
      base >= 0
        ? [
            () => ch.send(wrap(next), ctx).then(() => true),
            async () => ch.trySend(wrap(next)),
            () => select([ch.sendCase(wrap(next)), ctx]).then(({ ok }) => ok),
          ]
        : [
            () => ch.recvOk(ctx).then(([value, ok]) => (ok ? [value] : [])),
            async () => ch.tryRecv()?.slice(0, 1) ?? [],
            () => select([ch, ctx]).then(({ value, ok }) => (ok ? [value] : [])),
            () => ch.recvMany(3, ctx),
          ];
    const attempt = ways[way < 4 ? way % ways.length : 0]();
    const timer = way === 4 ? cancel() : setTimeout(cancel, 20);
    const outcome = await attempt.catch((error) => {
      if (error !== ctx.err() && error.name !== "Panic") throw error;
      return error.name === "Panic" ? "closed" : false;
    });
    clearTimeout(timer);
    if (outcome === "closed") return;
    if (outcome === true) Atomics.add(ledger, next++, 1);
    for (const value of Array.isArray(outcome) ? outcome.flat() : []) {
      if (value === undefined) continue;
      if (value <= last.get(value >> 13)) throw new Error("out of order");
      last.set(value >> 13, value);
      Atomics.add(ledger, value, 256);
    }
    if (turn === dies) process.exit(1);
  }
}

test.each([
  [1, 4],
  [2, 64],
  [3, 1000],
  [4, 64],
])(
  "no value is lost, doubled or reordered among threads and home (seed %i)",
  async (seed, capacity) => {
    const library = await import("gopark");
    const [ch, ledger] = [new Chan(capacity), new Int32Array(new SharedArrayBuffer(4 << 15))];
    const way = fc.noBias(fc.integer({ min: 0, max: 60 }));
    const plan = (n) => fc.sample(way, { seed: seed * 10 + n, numRuns: 101 });
    // A thread each, since one that dies between a send and its note of it would spoil the ledger.
    const onThread = (base, n, dies) =>
      startPool({ procs: 1 })
        .run(party, ch, ledger, base, plan(n), dies)
        .catch((error) => {
          if (!(error instanceof ThreadLostError)) throw error;
        });
    const senders = [onThread(0, 1, 2000 + seed), onThread(1 << 13, 2, -1)];
    const receivers = [onThread(-1, 3, 1500 + seed), onThread(-1, 4, -1)];
    await until(() => ledger.some((count) => count > 256));
    senders.push(party(library, ch, ledger, 2 << 13, plan(5).slice(0, 20), -1));
    receivers.push(party(library, ch, ledger, -1, plan(6).slice(0, 20), -1));
    await Promise.race([
      ...(seed === 4 ? senders : []),
      Promise.all(senders),
      Promise.all(receivers),
    ]);
    ch.close();
    await Promise.all([...senders, ...receivers]);
    expect(ch.len).toBeLessThanOrEqual(capacity);
    for (const value of drained(ch).flat()) ledger[value] += 256;
    expect(new Set(ledger)).toEqual(new Set([0, 257]));
  },
);
