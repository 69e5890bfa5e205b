/**
 * A gateway that fans each request out to three backends, at most 32 calls at a time, while a
 * pipeline of four CPU-heavy workers stays busy. Built on gopark, or on p-limit and async-channel.
 */
import { setTimeout as delay } from "node:timers/promises";
import Fastify from "fastify";
import { burn, range } from "../shapes.js";

/** The pipeline gets this many jobs of 1 ms at a time, and rests after each lot. */
const LOT = 400;
const REST_MS = 20;
const backend = (id) => delay(1, id);

const stacks = {
  async gopark() {
    const { Chan, GoPool, go } = await import("gopark");
    const [pool, jobs] = [new GoPool(32), new Chan(16)];
    for (const _ of range(4)) {
      go(async () => {
        for await (const ms of jobs) burn(ms);
      });
    }
    return { limited: (task) => pool.run(task), submit: (job) => jobs.send(job) };
  },
  async peers() {
    const jobs = new (await import("async-channel")).Channel(16);
    jobs.forEach(burn, 4);
    return { limited: (await import("p-limit")).default(32), submit: (job) => jobs.push(job) };
  },
};

const { limited, submit } = await stacks[process.argv[2]]();
const app = Fastify();
app.get("/", () => Promise.all(range(3).map((id) => limited(() => backend(id)))));
process.on("disconnect", () => process.exit());
process.send(await app.listen({ host: "127.0.0.1", port: 0 }));
for (;;) {
  for (const _ of range(LOT)) await submit(1);
  await delay(REST_MS);
}
