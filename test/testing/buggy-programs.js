/**
 * Small programs with one concurrency bug each. `program(true)` is the corrected twin, and
 * `symptom` is what the bug must be reported as.
 */
import assert from "node:assert/strict";
import {
  background,
  Chan,
  Cond,
  go,
  gosched,
  Mutex,
  RWMutex,
  Semaphore,
  select,
  sleep,
  WaitGroup,
  withCancel,
} from "gopark";

async function work(steps) {
  for (let i = 0; i < steps; i++) await gosched();
}

const together = (...fns) => Promise.all(fns.map((fn) => go(fn)));

export const programs = {
  "lock-order inversion": {
    symptom: /deadlock.*Mutex\.lock.*lock held by/s,
    async program(fixed) {
      const [a, b] = [new Mutex(), new Mutex()];
      const both = (first, second) => first.withLock(() => second.withLock(() => {}));
      await together(
        () => both(a, b),
        () => work(5).then(() => (fixed ? both(a, b) : both(b, a))),
      );
    },
  },

  "a recursive read lock behind a writer": {
    symptom: /deadlock.*RWMutex\.rLock.*read lock held by/s,
    async program(fixed) {
      const lock = new RWMutex();
      const size = () => (fixed ? 1 : lock.withRLock(() => 1));
      await together(
        () => lock.withRLock(size),
        () => work(5).then(() => lock.withLock(() => {})),
      );
    },
  },

  "a lost update across an await": {
    symptom: /an update was lost/,
    async program(fixed) {
      const lock = new Mutex();
      let balance = 0;
      async function add() {
        const read = balance;
        await work(1);
        balance = read + 1;
      }
      const deposit = () => (fixed ? lock.withLock(add) : add());
      await together(deposit, () => work(5).then(deposit));
      assert.equal(balance, 2, "an update was lost");
    },
  },

  "use before initialisation, sixty steps later": {
    symptom: /used before it was set/,
    async program(fixed) {
      let config;
      const initialised = go(() => {
        config = {};
      });
      await work(60);
      if (fixed) await initialised;
      assert.ok(config, "used before it was set");
    },
  },

  "a send racing a close": {
    symptom: /send on closed channel/,
    async program(fixed) {
      const results = new Chan(1);
      const sent = go(() => results.send(1));
      await (fixed ? sent : work(5));
      results.close();
    },
  },

  "a double close": {
    symptom: /close of closed channel/,
    async program(fixed) {
      const done = new Chan();
      let closed = false;
      async function stop() {
        if (closed) return;
        if (fixed) closed = true;
        await work(1);
        closed = true;
        done.close();
      }
      go(stop);
      go(() => work(5).then(stop));
      await done.recv();
    },
  },

  "add after wait": {
    symptom: /wait returned early/,
    async program(fixed) {
      const group = new WaitGroup();
      let finished = 0;
      for (let i = 0; i < 3; i++) {
        if (fixed) group.add();
        go(async () => {
          if (!fixed) group.add();
          await work(2);
          finished++;
          group.done();
        });
      }
      await work(1);
      await group.wait();
      assert.equal(finished, 3, "wait returned early");
    },
  },

  "a missed Cond signal": {
    symptom: /deadlock.*Cond\.wait/s,
    async program(fixed) {
      const lock = new Mutex();
      const changed = new Cond(lock);
      let ready = false;
      go(async () => {
        await work(5);
        await lock.withLock(() => {
          ready = true;
          changed.signal();
        });
      });
      await work(1);
      await lock.withLock(async () => {
        if (!(fixed && ready)) await changed.wait();
      });
    },
  },

  "a sender abandoned by a timeout": {
    symptom: /LeakError.*chan send/s,
    async program(fixed) {
      const answer = new Chan(fixed ? 1 : 0);
      go(async () => {
        await sleep(100);
        await answer.send(42);
      });
      await work(3);
      await select({ answer }, { timeout: 100 });
    },
  },

  "a Cond condition tested once": {
    symptom: /took from an empty queue/,
    async program(fixed) {
      const lock = new Mutex();
      const filled = new Cond(lock);
      let items = 0;
      const take = () =>
        lock.withLock(async () => {
          if (items === 0) await filled.wait();
          while (fixed && items === 0) await filled.wait();
          assert.ok(items-- > 0, "took from an empty queue");
        });
      const put = () =>
        lock.withLock(() => {
          items++;
          filled.signal();
        });
      await together(
        take,
        put,
        () => work(20).then(take),
        () => work(10).then(put),
      );
    },
  },

  "a select that prefers done to a waiting result": {
    symptom: /the result was dropped/,
    async program(fixed) {
      const [result, done] = [new Chan(1), new Chan()];
      go(async () => {
        await work(3);
        await result.send(1);
        done.close();
      });
      await work(1);
      const { value } = await select({ result, done });
      assert.equal(value ?? (fixed && result.tryRecv()[0]), 1, "the result was dropped");
    },
  },

  "a wake-up dropped by trySend": {
    symptom: /deadlock.*chan receive/s,
    async program(fixed) {
      const wakeUp = new Chan(fixed ? 1 : 0);
      await together(
        () => wakeUp.recv(),
        () => work(3).then(() => wakeUp.trySend(1)),
      );
    },
  },

  "permits taken one at a time": {
    symptom: /deadlock.*Semaphore\.acquire.*permit held by/s,
    async program(fixed) {
      const permits = new Semaphore(2);
      async function job() {
        for (const weight of fixed ? [2] : [1, 1]) await permits.acquire(weight);
        permits.release(2);
      }
      await together(job, () => work(5).then(job));
    },
  },

  "a lock kept by a cancelled call": {
    symptom: /deadlock.*lock held by goroutine 2 \(\w+\), which has ended/s,
    async program(fixed) {
      const [ctx, cancel] = withCancel(background());
      const lock = new Mutex();
      go(async () => {
        await lock.lock();
        await sleep(0, fixed ? undefined : ctx);
        lock.unlock();
      });
      await work(5);
      cancel();
      await lock.withLock(() => {});
    },
  },

  "jitter that can overrun a timeout": {
    symptom: /timed out/,
    async program(fixed) {
      const done = new Chan(1);
      const slept = go(() => sleep(Math.random() * (fixed ? 990 : 1020)).then(() => done.send(1)));
      assert.equal((await select({ done }, { timeout: 1000 })).case, "done", "timed out");
      await slept;
    },
    dependsOnChance: true,
  },
};
