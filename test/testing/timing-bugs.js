/** Bugs that need a timeout or a tick to come in the middle of work that takes no virtual time. */
import assert from "node:assert/strict";
import {
  after,
  background,
  Chan,
  go,
  gosched,
  Mutex,
  RWMutex,
  select,
  sleep,
  Ticker,
  WaitGroup,
  withTimeout,
} from "gopark";

async function work(steps) {
  for (let i = 0; i < steps; i++) await gosched();
}

export const timingBugs = {
  "a sender left behind by a timeout": {
    symptom:
      /^No receiver: goroutine 2 .* the channel's last receiver, goroutine 1 \(main\), ended/,
    async program(fixed) {
      const answer = new Chan(fixed ? 1 : 0);
      go(async () => {
        await work(3);
        await answer.send(42);
      });
      await select({ answer, late: after(50) });
    },
  },

  "a deadline in the last of many rounds": {
    symptom: /^No receiver/,
    async program(fixed) {
      const [ctx, cancel] = withTimeout(background(), 90);
      const results = new Chan(fixed ? 5 : 0);
      let round = 0;
      go(async () => {
        for (; round < 5 && !ctx.err(); round++) {
          await sleep(10);
          await results.send(round);
        }
      });
      for (let i = 0; i < 5; i++)
        await (i < 4 ? select({ results }, { timeout: 500 }) : select({ results, ctx }));
      cancel();
      await sleep(1000);
    },
  },

  "a tick that takes locks in the other order": {
    symptom: /^Lock cycle/,
    async program(fixed) {
      const [a, b, stop] = [new Mutex(), new Mutex(), new Chan()];
      const both = (first, second) => first.withLock(() => second.withLock(() => {}));
      const syncing = go(async () => {
        const ticker = new Ticker(50);
        while ((await select({ tick: ticker.chan, stop })).case === "tick") {
          await (fixed ? both(a, b) : both(b, a));
        }
      });
      await work(2);
      await both(a, b);
      stop.close();
      await syncing;
    },
  },

  "a tick that writes between two read locks": {
    symptom: /^A waiting writer holds a reader back/,
    async program(fixed) {
      const lock = new RWMutex();
      const refresh = setTimeout(() => lock.withLock(() => {}), 50);
      await lock.withRLock(() => fixed || lock.withRLock(() => {}));
      clearTimeout(refresh);
    },
  },

  "a timeout that skips done": {
    symptom: /^The WaitGroup's count is still 1/,
    async program(fixed) {
      const [group, jobs] = [new WaitGroup(), new Chan(1)];
      group.add();
      go(async () => {
        if ((await select({ jobs }, { timeout: 50 })).ok || fixed) group.done();
      });
      await work(2);
      await jobs.send(1);
      await group.wait();
    },
  },

  "a response sent twice after a timeout": {
    symptom: /answered twice/,
    async program(fixed) {
      let answers = 0;
      const timeout = setTimeout(() => answers++, 50);
      for (let i = 0; i < 3; i++) await Promise.resolve();
      clearTimeout(timeout);
      if (!fixed || answers === 0) answers++;
      assert.equal(answers, 1, "answered twice");
    },
  },
};
