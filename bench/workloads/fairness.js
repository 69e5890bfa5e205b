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
  async "100,000 spawns"({ gosched, shouldYield, WaitGroup }) {
    const group = new WaitGroup();
    for (let i = 0; i < 100_000; i++) {
      group.go(async () => {});
      // The loop awaits nothing, so it must yield as any CPU loop must.
      if (shouldYield()) await gosched();
    }
    await group.wait();
  },
  async "300 tasks of 2 ms"({ WaitGroup }) {
    const group = new WaitGroup();
    for (let i = 0; i < 300; i++) group.go(() => burn(2));
    await group.wait();
  },
  "a close that wakes 100,000": (_, { ch, group }) => {
    ch.close();
    return group.wait();
  },
};

/** Untimed. The garbage of parking the crowd is collected, so that the close is timed alone. */
const setUps = {
  async "a close that wakes 100,000"({ Chan, gosched, stats, WaitGroup }) {
    const [ch, group] = [new Chan(), new WaitGroup()];
    for (let i = 0; i < 100_000; i++) group.go(() => ch.recv());
    while (stats().parked < 100_000) await gosched();
    gc();
    return { ch, group };
  },
};

export default Object.entries(loads).map(([name, load]) => ({
  name: `longest wait for I/O under ${name}`,
  unit: "ms",
  operations: 1,
  contenders: {
    async gopark() {
      const gopark = await import("gopark");
      let prepared;
      const run = async () => {
        const stop = await watchIo();
        await load(gopark, prepared);
        return { value: stop() };
      };
      run.before = async () => {
        prepared = await setUps[name]?.(gopark);
      };
      return run;
    },
  },
  targets: [{ atMost: 25 }, { delayAtMost: 25 }],
}));
