import { deepEqual } from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { Agent, get } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { together } from "../shapes.js";

const GAP_MS = 10;

/** Requests leave on a fixed schedule, so a stalled server cannot slow its own measurement down. */
const gatewayOn = (stack) => async (count) => {
  const server = fork(new URL("../gateway/server.js", import.meta.url), [stack], {
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  const [url] = await once(server, "message");
  const agent = new Agent({ keepAlive: true });
  const run = async () => {
    const latencies = await together(count, async (i) => {
      await delay(i * GAP_MS);
      const start = performance.now();
      const [response] = await once(get(url, { agent }), "response");
      deepEqual(await json(response), [0, 1, 2]);
      return performance.now() - start;
    });
    return { value: latencies.sort((a, b) => a - b)[Math.floor(count * 0.99)], timerDelay: "none" };
  };
  run.close = () => server.kill() && once(server, "exit");
  return run;
};

export default [
  {
    name: "p99 latency of a Fastify gateway beside CPU-heavy work",
    unit: "ms",
    operations: 300,
    runs: 1,
    contenders: { gopark: gatewayOn("gopark"), "p-limit and async-channel": gatewayOn("peers") },
    targets: [{ peers: ["p-limit and async-channel"], times: 10 }],
  },
];
