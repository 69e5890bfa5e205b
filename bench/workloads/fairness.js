/** Steady loads, under which timers and I/O must keep getting their turn. */
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { burn } from "../shapes.js";

/** Keeps a byte bouncing over loopback. Each bounce needs one turn of the event loop. */
async function watchIo() {
  let [last, worstGap] = [0, 0];
  const bounce = (socket) =>
    socket
      .setNoDelay()
      .on("data", (byte) => {
        const now = performance.now();
        worstGap = Math.max(worstGap, now - last);
        last = now;
        socket.write(byte);
      })
      .on("error", () => {});
  const server = createServer(bounce);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = bounce(connect(server.address().port, "127.0.0.1"));
  client.write("x");
  await once(client, "data");
  [last, worstGap] = [performance.now(), 0];
  return () => {
    client.destroy();
    server.close();
    return Math.max(worstGap, performance.now() - last);
  };
}

/** A loop of `go` calls has no scheduling point of its own, so it yields as any CPU loop must. */
async function spawnAll({ gosched, shouldYield }, group, count, body) {
  for (let i = 0; i < count; i++) {
    group.go(body);
    if (shouldYield()) await gosched();
  }
}

const loads = {
  async "a ping-pong"({ Chan, go }) {
    const ch = new Chan();
    go(async () => {
      for (let i = 0; i < 2e6; i++) await ch.send(i);
    });
    for (let i = 0; i < 2e6; i++) await ch.recv();
  },
  async "a loop on a free mutex"({ Mutex }) {
    const mutex = new Mutex();
    for (let i = 0; i < 4e6; i++) {
      await mutex.lock();
      mutex.unlock();
    }
  },
  async "a select with default"({ Chan, select }) {
    const ch = new Chan();
    for (let i = 0; i < 2e6; i++) await select({ ch }, { default: true });
  },
  async "100,000 spawns"(gopark) {
    const group = new gopark.WaitGroup();
    await spawnAll(gopark, group, 100_000, async () => {});
    await group.wait();
  },
  async "300 tasks of 2 ms"({ WaitGroup }) {
    const group = new WaitGroup();
    for (let i = 0; i < 300; i++) group.go(() => burn(2));
    await group.wait();
  },
  async "a close that wakes 100,000"(gopark) {
    const [ch, group] = [new gopark.Chan(), new gopark.WaitGroup()];
    await spawnAll(gopark, group, 100_000, () => ch.recv());
    while (gopark.stats().parked < 100_000) await gopark.gosched();
    ch.close();
    await group.wait();
  },
};

export default Object.entries(loads).map(([name, load]) => ({
  name: `longest wait for I/O under ${name}`,
  unit: "ms",
  operations: 1,
  contenders: {
    async gopark() {
      const gopark = await import("gopark");
      return async () => {
        const stop = await watchIo();
        await load(gopark);
        return { value: stop() };
      };
    },
  },
  targets: [{ atMost: 25 }, { delayAtMost: 25 }],
}));
