import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { build } from "esbuild";
import workerd from "workerd";

/** An old Worker has no `setImmediate`, `MessageChannel` or `WeakRef`, and a new one has some of Node. */
const SETTINGS = [
  'compatibilityDate = "2024-01-01"',
  'compatibilityDate = "2025-09-01"',
  'compatibilityDate = "2026-01-01", compatibilityFlags = ["nodejs_compat"]',
];
const COUNTS = [2, 2, 3, 200_000, 2, 200_001, 2];

const config = (settings) => `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [(name = "main", worker = (modules = [(name = "main", esModule = embed "main.js")], ${settings}))],
  sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "main")],
);`;

async function serveRequests(folder, settings) {
  await writeFile(join(folder, "config.capnp"), config(settings));
  const stdio = ["ignore", "inherit", "inherit", "pipe"];
  const server = spawn(workerd.default, ["serve", "config.capnp", "--control-fd=3"], {
    cwd: folder,
    stdio,
  });
  try {
    const [message] = await once(server.stdio[3], "data", { signal: AbortSignal.timeout(30_000) });
    for (const count of COUNTS) {
      const url = `http://127.0.0.1:${JSON.parse(message).port}/?count=${count}`;
      const answer = await (await fetch(url, { signal: AbortSignal.timeout(30_000) })).text();
      if (answer !== String(count))
        throw new Error(`with ${settings}, ${count} messages gave: ${answer}`);
      await delay(15);
    }
  } finally {
    server.kill("SIGKILL");
  }
}

export async function inWorkerd() {
  const folder = await mkdtemp(join(tmpdir(), "gopark-workerd-"));
  try {
    const entryPoints = [join(import.meta.dirname, "worker.js")];
    await build({ entryPoints, bundle: true, format: "esm", outfile: join(folder, "main.js") });
    for (const settings of SETTINGS) await serveRequests(folder, settings);
    return `${COUNTS.length} requests in a row answered, under ${SETTINGS.length} compatibility settings`;
  } finally {
    await rm(folder, { recursive: true });
  }
}
