import { type ChildProcess, exec, spawn } from "node:child_process";
import { pbkdf2, randomBytes, subtle } from "node:crypto";
import { createSocket } from "node:dgram";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { background, Chan, DeadlockError, go, select, sleep, withTimeout } from "gopark";
import { LeakError, synctest } from "gopark/testing";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";

const HOUR = 3_600_000;
const folder = fs.mkdtempSync(join(tmpdir(), "gopark-"));
const payload = randomBytes(3_000_000);
const file = join(folder, "payload");
fs.writeFileSync(file, payload);
afterAll(() => fs.rmSync(folder, { recursive: true }));

/** Runs `io` twice: with a timer 1 ms off that must not fire, and with none, as a deadlock would. */
async function holdsClock(io) {
  await synctest(async () => {
    const sleeper = go(() => sleep(1));
    await io();
    expect(performance.now()).toBe(0);
    await sleeper;
  });
  await synctest(io);
}

async function listen(server, path?) {
  onTestFinished(() => {
    server.close();
    server.closeAllConnections?.();
  });
  await once(path ? server.listen(path) : server.listen(0, "127.0.0.1"), "listening");
  return path ? { path } : { host: "127.0.0.1", port: server.address().port };
}

async function serveHttp(handler) {
  const { host, port } = await listen(http.createServer(handler));
  return `http://${host}:${port}/`;
}

const clients = [
  ["fetch", async (url) => (await fetch(url)).text()],
  ["http.get", async (url) => text((await once(http.get(url), "response"))[0])],
];

describe("the clock waits, and there is no deadlock, during", () => {
  test.each([
    ["a read with promises", async () => (await fs.promises.readFile(file)).length],
    ["a read with a callback", async () => (await promisify(fs.readFile)(file)).length],
    ["a stream", async () => (await buffer(fs.createReadStream(file))).length],
    [
      "a write",
      async () => {
        await fs.promises.writeFile(`${file}.copy`, payload);
        return (await fs.promises.stat(`${file}.copy`)).size;
      },
    ],
    ["compression", async () => (await promisify(gunzip)(await promisify(gzip)(payload))).length],
    [
      "a child process",
      async () => {
        const script = `setTimeout(() => console.log(${payload.length}), 50)`;
        return Number(await text(spawn(process.execPath, ["-e", script]).stdout));
      },
    ],
  ])("%s", (_, read) => holdsClock(async () => expect(await read()).toBe(payload.length)));

  test("a DNS lookup", () =>
    holdsClock(async () => expect(await lookup("localhost", 4)).toMatchObject({ family: 4 })));

  test("crypto", () =>
    holdsClock(async () => {
      randomBytes(8);
      expect(await promisify(pbkdf2)("a", "b", 50_000, 16, "sha256")).toHaveLength(16);
      expect((await subtle.digest("SHA-256", payload)).byteLength).toBe(32);
    }));

  test("I/O that fails", async () => {
    const server = net.createServer();
    const address = await listen(server);
    server.close();
    await holdsClock(async () => {
      await expect(fs.promises.readFile(`${file}.none`)).rejects.toThrow("ENOENT");
      await expect(once(spawn(`${file}.none`), "spawn")).rejects.toThrow("ENOENT");
      await expect(promisify(exec)("exit 3")).rejects.toMatchObject({ code: 3 });
      await expect(once(net.connect(address), "connect")).rejects.toThrow("ECONNREFUSED");
      await expect(fetch(`http://127.0.0.1:${address.port}`)).rejects.toThrow("fetch failed");
    });
  });

  test("a datagram", () =>
    holdsClock(async () => {
      const socket = createSocket("udp4").bind(0, "127.0.0.1");
      await once(socket, "listening");
      socket.send("ping", socket.address().port, "127.0.0.1");
      expect(String((await once(socket, "message"))[0])).toBe("ping");
      await once(socket.close(), "close");
    }));
});

describe.each(clients)("%s", (_, get) => {
  test("waits for a slow server outside the test, on a new or a kept connection", async () => {
    const url = await serveHttp(async (_, response) => {
      await sleep(20);
      response.write("slow");
      await sleep(20);
      response.end("ly");
    });
    await holdsClock(async () => expect(await get(url)).toBe("slowly"));
  });

  test("lets the clock jump for a server inside the test that sleeps", async () => {
    await synctest(async () => {
      const url = await serveHttp(async (_, response) => {
        await sleep(2000);
        response.end("x".repeat(1_000_000));
      });
      for (const elapsed of [2000, 4000]) {
        expect([(await get(url)).length, performance.now()]).toEqual([1_000_000, elapsed]);
      }
      await sleep(HOUR);
    });
  });
});

test("a deadline cancels a fetch from a server that never answers", async () => {
  await synctest(async () => {
    const url = await serveHttp(() => {});
    const [ctx] = withTimeout(background(), 5000);
    await expect(fetch(url, { signal: ctx.signal })).rejects.toThrow("deadline exceeded");
    expect(performance.now()).toBe(5000);
  });
});

test("a socket's own timeout fires in virtual time, or in real time if a peer holds the clock", async () => {
  async function timeOut(url, timeout) {
    const request = http.get(url, { timeout }).on("error", () => {});
    await once(request, "timeout");
    request.destroy();
    return performance.now();
  }
  expect(await synctest(async () => timeOut(await serveHttp(() => {}), HOUR))).toBe(HOUR);
  const outside = await serveHttp(() => {});
  expect(await synctest(() => timeOut(outside, 20))).toBe(0);
});

test("a slow fetch has the same outcome each time", async () => {
  async function ask() {
    const url = await serveHttp((_, response) => sleep(HOUR).then(() => response.end("late")));
    return (await fetch(url)).text();
  }
  for (let i = 0; i < 2; i++) expect(await synctest(ask, { seed: 1 })).toBe("late");
});

describe.each([
  ["TCP", () => undefined],
  ["a Unix socket", () => join(folder, randomBytes(4).toString("hex"))],
])("%s with both ends inside the test", (_, path) => {
  test("carries a large stream in no virtual time", () =>
    holdsClock(async () => {
      const address = await listen(
        net.createServer((socket) => socket.pipe(socket)),
        path(),
      );
      expect((await buffer(net.connect(address).end(payload))).equals(payload)).toBe(true);
    }));

  test("lets the clock jump for a slow reader", async () => {
    await synctest(async () => {
      const address = await listen(
        net.createServer((socket) => socket.end(payload)),
        path(),
      );
      let [bytes, chunks] = [0, 0];
      for await (const chunk of net.connect(address)) {
        bytes += chunk.length;
        chunks++;
        await sleep(HOUR);
      }
      expect([bytes, performance.now()]).toEqual([payload.length, chunks * HOUR]);
    });
  });

  test("does not hide a deadlock", async () => {
    const run = synctest(async () => {
      const socket = net.connect(
        await listen(
          net.createServer((peer) => peer.resume()),
          path(),
        ),
      );
      onTestFinished(() => void socket.destroy());
      socket.write("anyone?");
      await once(socket, "data");
    });
    await expect(run).rejects.toThrow(DeadlockError);
  });
});

describe("a socket to a server outside the test", () => {
  async function connectToSlowEcho() {
    const echo = (socket) => socket.on("data", (data) => setTimeout(() => socket.write(data), 30));
    const socket = net.connect(await listen(net.createServer(echo)));
    onTestFinished(() => void socket.destroy());
    await once(socket, "connect");
    return socket;
  }

  async function ask(socket) {
    socket.write("ping");
    expect(String((await once(socket, "data"))[0])).toBe("ping");
  }

  test("holds the clock until it has answered, though older than the test, and no longer", async () => {
    const socket = await connectToSlowEcho();
    await holdsClock(() => ask(socket));
  });

  test("does not hide a leak", async () => {
    const socket = await connectToSlowEcho();
    const run = synctest(async () => {
      await ask(socket);
      go(() => select({}));
    });
    await expect(run).rejects.toThrow(LeakError);
  });
});

test("an import that goes through the test runner is no deadlock", async () => {
  const { programs } = await synctest(() => import("./buggy-programs.js"));
  expect(programs).toHaveProperty(["a double close"]);
});

test("a goroutine that is finishing its I/O is not a leak", async () => {
  const sizes = new Chan(1);
  await synctest(() => void go(async () => sizes.send((await fs.promises.readFile(file)).length)));
  expect(sizes.tryRecv()).toEqual([payload.length, true]);
});

test("a child that holds the clock for long is named in a warning, then lets timers fire in real time, and unref lets go", async () => {
  let child: ChildProcess;
  const waited = new Chan();
  const warned = once(process, "warning");
  const run = synctest(async () => {
    child = spawn(process.execPath, ["-e", "process.stdin.resume()"]);
    await sleep(10);
    waited.close();
    await sleep(HOUR);
    child.stdin.end();
  });
  expect((await warned)[0].message).toMatch(
    /still waiting for a child process.*\n\n.*\[sleep, 0ms\]/,
  );
  await waited.recv();
  child.unref();
  await run;
});
