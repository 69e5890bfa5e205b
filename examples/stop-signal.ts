// Closing a channel is a broadcast: it wakes every receiver, now and later.
import { Chan, go, select } from "gopark";

const jobs = new Chan<number>();
const stop = new Chan<never>();

async function work(): Promise<number> {
  for (let done = 0; ; done++) {
    const r = await select({ jobs, stop });
    if (r.case === "stop") return done;
  }
}

const workers = [go(work), go(work), go(work)];
await jobs.sendAll([1, 2, 3, 4, 5]);
stop.close();

const done = await Promise.all(workers);
console.log(`${done.length} workers stopped after ${done.reduce((a, b) => a + b)} jobs`);
