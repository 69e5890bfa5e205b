/** What no peer has, at 10 and at 100,000 goroutines. The cost must not follow the crowd. */
import { equal } from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { range, together, using } from "../shapes.js";

const storage = new AsyncLocalStorage();
const MIXED = [1, 2.5, "text", { id: 1 }, null, [1]];

/** `crowd` goroutines share `count` calls of `step(id, round)`. */
const share = (crowd, count, step) =>
  together(crowd, async (id) => {
    for (let round = 0; round < count / crowd; round++) await step(id, round);
  });

/** Each gets gopark, the number of goroutines, and the number of operations. */
const crowds = {
  /** What V8 alone charges for a crowd: the least that any queue of promises can do. */
  "control: a bare promise queue, without gopark"(_, crowd, count) {
    const [waiting, turns] = [new Array(count), { given: 0, taken: 0 }];
    const wakeNext = () => {
      const resolve = waiting[turns.given];
      waiting[turns.given++] = undefined;
      resolve?.();
    };
    Promise.resolve().then(wakeNext);
    return share(crowd, count, async () => {
      await new Promise((resolve) => {
        waiting[turns.taken++] = resolve;
      });
      Promise.resolve().then(wakeNext);
    });
  },
  async "messages of mixed types"({ Chan }, crowd, count) {
    const ch = new Chan();
    share(crowd, count, (id, round) => ch.send(MIXED[(id + round) % MIXED.length]));
    for (let i = 0; i < count; i++) equal((await ch.recvOk())[1], true);
  },
  async "select in four shapes"({ background, Chan, select, withCancel }, crowd, count) {
    const [a, b, idle] = [new Chan(), new Chan(), new Chan()];
    const [ctx] = withCancel(background());
    const senders = [
      (v) => select({ a: a.sendCase(v), ctx }),
      (v) => select([b.sendCase(v), idle]),
    ];
    const receivers = [() => select({ a, b, idle }), () => select([b, null, a], { ctx })];
    share(crowd, count, (id, round) => senders[id % 2](MIXED[round % MIXED.length]));
    for (let i = 0; i < count; i++) equal((await receivers[i % 2]()).ok, true);
  },
  Mutex({ Mutex }, crowd, count) {
    const mutex = new Mutex();
    return share(crowd, count, () => mutex.withLock(() => {}));
  },
  "RWMutex, one write in ten"({ RWMutex }, crowd, count) {
    const lock = new RWMutex();
    return share(crowd, count, (id) =>
      id % 10 ? lock.withRLock(() => {}) : lock.withLock(() => {}),
    );
  },
  Cond({ Cond, Mutex }, crowd, count) {
    const mutex = new Mutex();
    const cond = new Cond(mutex);
    let arrived = 0;
    return share(crowd, count, () =>
      mutex.withLock(() => (++arrived % crowd ? cond.wait() : cond.broadcast())),
    );
  },
  async WaitGroup({ WaitGroup }, crowd, count) {
    const group = new WaitGroup();
    for (let done = 0; done < count; done += crowd) {
      group.add();
      const waiting = together(crowd, () => group.wait());
      group.done();
      await waiting;
    }
  },
  Once({ onceValue }, crowd, count) {
    const get = onceValue(async () => 1);
    return share(crowd, count, () => get());
  },
  "Pool get and put"({ gosched, Pool }, crowd, count) {
    const pool = new Pool(() => ({}));
    return share(crowd, count, async () => {
      const item = pool.get();
      await gosched();
      pool.put(item);
    });
  },
  "a Timer that loses its select"({ after, Chan, select }, crowd, count) {
    const ch = new Chan();
    share(crowd, count, () => select({ ch, late: after(60_000) }));
    return share(1, count, () => ch.send(1));
  },
  "a cancelled sleep"({ background, gosched, sleep, withCancel }, crowd, count) {
    return share(crowd, count, async () => {
      const [ctx, cancel] = withCancel(background());
      const sleeping = sleep(60_000, ctx).catch(() => {});
      await gosched();
      cancel();
      await sleeping;
    });
  },
  async "SyncMap.update on 5 keys"({ SyncMap }, crowd, count) {
    const map = new SyncMap();
    await share(crowd, count, (id) => map.update(id % 5, (n = 0) => n + 1));
    equal(map.get(0), count / 5);
  },
  SingleFlight({ gosched, SingleFlight }, crowd, count) {
    const flights = new SingleFlight();
    return share(crowd, count, (id) => flights.do(id % 5, gosched));
  },
  "RateLimiter with tokens to spare"({ RateLimiter }, crowd, count) {
    const limiter = new RateLimiter(1e9, 1e9);
    return share(crowd, count, () => limiter.take());
  },
  "retry that succeeds"({ retry }, crowd, count) {
    return share(crowd, count, () => retry(async () => 1));
  },
  async "merge, a channel for each"({ Chan, merge }, crowd, count) {
    const inputs = range(crowd).map(() => new Chan());
    share(crowd, count, (id) => inputs[id].send(id)).then(() => inputs.map((ch) => ch.close()));
    let received = 0;
    for await (const _ of merge(inputs)) received++;
    equal(received, count);
  },
  async "batches of 100"({ batches, Chan }, crowd, count) {
    const ch = new Chan();
    share(crowd, count, (id) => ch.send(id)).then(() => ch.close());
    let received = 0;
    for await (const batch of batches(ch, { size: 100, linger: 1000 })) received += batch.length;
    equal(received, count);
  },
  "Chan.from, one for each"({ Chan }, crowd, count) {
    const items = range(count / crowd);
    return together(crowd, async () => {
      for await (const _ of Chan.from(items));
    });
  },
};

/** Each gets gopark, a size, and the number of operations. None has a scheduling point. */
const trees = {
  "derive and cancel a chain"({ background, withCancel }, depth, count) {
    for (let done = 0; done < count; done += depth) {
      const [root, cancel] = withCancel(background());
      let leaf = root;
      for (let i = 1; i < depth; i++) [leaf] = withCancel(leaf);
      cancel();
      equal(leaf.err(), root.err());
    }
  },
  "bind a value and look up the root's"({ background, ContextKey, withValue }, depth, count) {
    const [wanted, other] = [new ContextKey("wanted"), new ContextKey("other")];
    for (let done = 0; done < count; done += depth) {
      let leaf = withValue(background(), wanted, 1);
      for (let i = 1; i < depth; i++) {
        leaf = withValue(leaf, other, i);
        equal(leaf.value(wanted), 1);
      }
    }
  },
  "ctx.err() under a deadline"({ background, withCancel, withTimeout }, depth, count) {
    let [leaf, cancel] = withTimeout(background(), 60_000);
    for (let i = 1; i < depth; i++) [leaf] = withCancel(leaf);
    const start = performance.now();
    for (let i = 0; i < count; i++) equal(leaf.err(), undefined);
    const value = ((performance.now() - start) * 1e6) / count;
    cancel();
    return value;
  },
  "make and abort ctx.signal"({ background, withCancel }, width, count) {
    for (let done = 0; done < count; done += width) {
      const [root, cancel] = withCancel(background());
      const signals = range(width).map(() => withCancel(root)[0].signal);
      cancel();
      equal(signals.at(-1).aborted, true);
    }
  },
};

const selectOver = (cases) =>
  using(async ({ Chan, select }, count) => {
    const channels = range(cases).map(() => new Chan());
    share(1, count, (_, round) => channels[round % cases].send(round));
    for (let i = 0; i < count; i++) equal((await select(channels)).value, i);
  });

export default [
  ...Object.entries(crowds).map(([name, body]) => ({
    name,
    operations: 200_000,
    runs: 1,
    contenders: {
      10: using((gopark, count) => body(gopark, 10, count)),
      1000: using((gopark, count) => body(gopark, 1000, count)),
      100000: using((gopark, count) => body(gopark, 100_000, count)),
      "10, AsyncLocalStorage": using((gopark, count) =>
        storage.run({}, () => body(gopark, 10, count)),
      ),
    },
  })),
  ...Object.entries(trees).map(([name, body]) => ({
    name,
    operations: 100_000,
    runs: 1,
    contenders: {
      10: using((gopark, count) => ({ value: body(gopark, 10, count), timerDelay: "none" })),
      100000: using((gopark, count) => ({
        value: body(gopark, 100_000, count),
        timerDelay: "none",
      })),
    },
  })),
  { name: "select over 2 cases", operations: 400_000, contenders: { gopark: selectOver(2) } },
  { name: "select over 1,000 cases", operations: 5000, contenders: { gopark: selectOver(1000) } },
];
