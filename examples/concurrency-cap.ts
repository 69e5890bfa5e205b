// A buffered channel as a cap: a send takes a slot, and a receive gives it back.
import { Chan, sleep, WaitGroup } from "gopark";

const slots = new Chan<void>(3);
const jobs = new WaitGroup();
const load = { finished: 0, running: 0, mostAtOnce: 0 };

for (let job = 0; job < 10; job++) {
  jobs.go(async () => {
    await slots.send();
    try {
      load.mostAtOnce = Math.max(load.mostAtOnce, ++load.running);
      await sleep(20);
      load.running--;
      load.finished++;
    } finally {
      await slots.recv();
    }
  });
}

await jobs.wait();
console.log(`${load.finished} jobs, most at once: ${load.mostAtOnce}`);
