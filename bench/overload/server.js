/** An HTTP server with a cap and a deadline. Usage: server.js STACK HANDLER. It prints its port. */
import { createServer } from "node:http";
import { setTimeout as delay } from "node:timers/promises";
import { burn } from "../shapes.js";
import { DEADLINE_MS, handlers } from "./settings.js";

const [stack, kind] = process.argv.slice(2);
const { size, ms } = handlers[kind];

/** Every stack stops a task at its deadline, and lets the event loop turn during CPU work. */
async function work(signal, pause) {
  if (kind === "I/O") return delay(ms, undefined, { signal });
  for (let done = 0; done < ms; done += 0.1) {
    signal.throwIfAborted();
    burn(0.1);
    await pause();
  }
}

const turn = () => new Promise(setImmediate);

const stacks = {
  async gopark() {
    const { background, GoPool, gosched, shouldYield, withTimeout } = await import("gopark");
    const pool = new GoPool(size);
    return () => {
      const [ctx, cancel] = withTimeout(background(), DEADLINE_MS);
      return pool
        .run(() => work(ctx.signal, () => shouldYield() && gosched()), ctx)
        .finally(cancel);
    };
  },

  async "p-queue"() {
    const queue = new (await import("p-queue")).default({ concurrency: size });
    return () => {
      const signal = AbortSignal.timeout(DEADLINE_MS);
      return queue.add(() => work(signal, turn), { signal });
    };
  },

  async bottleneck() {
    const limiter = new (await import("bottleneck")).default({ maxConcurrent: size });
    return () => {
      const signal = AbortSignal.timeout(DEADLINE_MS);
      return limiter.schedule(() => work(signal, turn));
    };
  },

  /** A control: it queues half a deadline's worth of tasks at most, and turns the loop once a ms. */
  "tuned queue"() {
    const room = size * (Math.floor(DEADLINE_MS / ms / 2) + 1);
    const live = new AbortController().signal;
    const waiting = [];
    let [admitted, steps] = [0, 0];
    return async () => {
      if (admitted === room) throw new Error("full");
      if (++admitted > size) await new Promise((start) => waiting.push(start));
      await work(live, () => ++steps % 10 === 0 && turn());
      admitted--;
      waiting.shift()?.();
    };
  },
};

const handle = await stacks[stack]();
const server = createServer((_, response) => {
  const answer = (status) => () => response.writeHead(status).end();
  handle().then(answer(200), answer(503));
});
server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }, () =>
  console.log(server.address().port),
);
// It ends with whoever started it.
process.stdin.on("end", () => process.kill(process.pid, "SIGKILL")).resume();
