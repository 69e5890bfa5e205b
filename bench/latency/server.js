/** An HTTP server beside background work. Usage: server.js STACK LOAD BACKEND_PORT. It prints its port. */
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { connect } from "node:net";
import { burn, range } from "../shapes.js";

const [stack, load, echoPort] = process.argv.slice(2);

/** Microseconds of work in each step of the background, unless the load names another figure. */
const STEP_US = Number(/steps of (\d+) µs/.exec(load)?.[1] ?? 10);
/** Milliseconds of background work done so far. */
let worked = 0;

function step() {
  burn(STEP_US / 1000);
  worked += STEP_US / 1000;
}

const idleSockets = [];

/** One I/O step: a round trip to a backend in the client's process. */
function query() {
  const socket = idleSockets.pop() ?? connect(Number(echoPort), "127.0.0.1").setNoDelay();
  return new Promise((resolve) => {
    socket.once("data", () => resolve(idleSockets.push(socket))).write("?");
  });
}

async function plainHandler() {
  for (let i = 0; i < 4; i++) await query();
}

const forever = async (body) => {
  for (;;) await body();
};

const read = () => readFile(import.meta.filename);

/** Each stack gives a handler, and starts the loads that it has. */
const stacks = {
  async gopark() {
    const { Chan, configure, GoPool, go, gosched, Mutex, select, shouldYield, sleep, WaitGroup } =
      await import("gopark");
    const [pool, mutex] = [new GoPool(64), new Mutex()];
    const handler = () =>
      go(async () => {
        await query();
        await pool.run(query);
        await mutex.withLock(() => {});
        await go(query);
        await query();
      });
    const hog = async () => {
      for (;;) {
        step();
        if (shouldYield()) await gosched();
      }
    };
    const importFile = async () => {
      await read();
      for (let row = 0; row < 300; row++) {
        step();
        if (shouldYield()) await gosched();
      }
    };
    const loads = {
      "8 hogs": () => range(8).map(() => go(hog)),
      "a crowd of 10,000": () => range(10_000).map(() => go(forever, () => gosched().then(step))),
      "a channel pipeline"() {
        const channels = range(3).map(() => new Chan(16));
        go(forever, () => channels[0].send(1));
        for (const [index, input] of channels.entries()) {
          go(async () => {
            for await (const value of input) {
              step();
              await channels[index + 1]?.send(value);
            }
          });
        }
      },
      "GoPool.map": () =>
        go(forever, async () => {
          for await (const _ of new GoPool(8).map(range(100_000), async () => step()));
        }),
      "bursts of 5,000 spawns": () =>
        go(forever, async () => {
          const group = new WaitGroup();
          for (let i = 0; i < 5000; i++) group.go(step);
          await group.wait();
          await sleep(1);
        }),
      "an import": () => go(forever, importFile),
      "8 imports": () => range(8).map(() => go(forever, importFile)),
      "5,000 timeouts": () =>
        range(5000).map(() => go(forever, () => select({}, { timeout: 10 }).then(step))),
    };
    return { handler, loads, lengthenSlices: () => configure({ timeSlice: 100 }) };
  },

  async effect() {
    const { Effect, Semaphore } = await import("effect");
    const [pool, mutex] = [Semaphore.makeUnsafe(64), Semaphore.makeUnsafe(1)];
    const io = Effect.promise(query);
    const program = Effect.gen(function* () {
      yield* io;
      yield* pool.withPermits(1)(io);
      yield* mutex.withPermits(1)(Effect.void);
      yield* io;
      yield* io;
    });
    const yielding = Effect.forever(Effect.sync(step));
    const fibers = (count) => () => range(count).map(() => Effect.runFork(yielding));
    return {
      handler: () => Effect.runPromise(program),
      loads: { "8 hogs": fibers(8), "a crowd of 10,000": fibers(10_000) },
    };
  },

  setImmediate() {
    const yielding = () => forever(() => new Promise(setImmediate).then(step));
    const loops = (count) => () => range(count).map(yielding);
    return {
      handler: plainHandler,
      loads: { "8 hogs": loops(8), "a crowd of 10,000": loops(10_000) },
    };
  },

  /** A control: the least that any scheduler must do to serve a crowd in order, two steps a turn. */
  "a bare queue"() {
    const queue = [];
    const pause = () => new Promise((resolve) => queue.push(resolve));
    function turn() {
      queue.shift()();
      queue.shift()();
      setImmediate(turn);
    }
    function crowd() {
      for (const _ of range(10_000)) forever(() => pause().then(step));
      turn();
    }
    return { handler: plainHandler, loads: { "a crowd of 10,000": crowd } };
  },
};

const { handler, loads, lengthenSlices } = await stacks[stack]();
const server = createServer((request, response) => {
  if (request.url === "/start") response.end(void loads[load.split(", in ")[0]]());
  else if (request.url === "/long-slices") response.end(void lengthenSlices());
  else if (request.url === "/worked") response.end(String(worked));
  else handler().then(() => response.end("ok"));
});
server.listen({ port: 0, host: "127.0.0.1", backlog: 1024 }, () =>
  console.log(server.address().port),
);
// It ends with whoever started it.
process.stdin.on("end", () => process.kill(process.pid, "SIGKILL")).resume();
