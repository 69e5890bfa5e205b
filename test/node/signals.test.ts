/** Real signals to real processes, with the launchers and libraries that get in their way. */
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { describe, test } from "vitest";

const cwd = join(import.meta.dirname, "service");
const node = process.execPath;
const AS_INIT = ["unshare", "--user", "--map-root-user", "--pid", "--fork"];
const canBeInit = spawnSync(AS_INIT[0], [...AS_INIT.slice(1), "true"]).status === 0;

/** Starts the service in a process group of its own, which `press` signals as a terminal would. */
async function start([command, ...args], onTestFinished) {
  const child = spawn(command, args, { cwd, detached: true, stdio: ["ignore", "pipe", "inherit"] });
  const closed = once(child, "close");
  let running = true;
  closed.then(() => {
    running = false;
  });
  const press = (signal) => running && process.kill(-child.pid, signal);
  onTestFinished(() => void press("SIGKILL"));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();

  async function says(expected) {
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      if (line.value === expected) return true;
    }
    return false;
  }

  /** Signals until the process is gone, and gives how it ended and how long that took. */
  async function insist(signal) {
    const since = performance.now();
    press(signal);
    await says("stopping");
    while (press(signal)) await Promise.race([closed, delay(100)]);
    return { exit: await closed, ms: performance.now() - since };
  }

  await says("ready");
  return { child, closed, press, says, insist };
}

describe.concurrent("the service drains", () => {
  test("on SIGTERM while execa runs a child", async ({ expect, onTestFinished }) => {
    const { child, says, closed } = await start([node, "main.js", "execa"], onTestFinished);
    child.kill("SIGTERM");
    expect(await says("the child answered")).toBe(true);
    expect(await closed).toEqual([0, null]);
  });

  test.for([
    ["npm start", ["npm", "start"]],
    ["node --watch", [node, "--watch", "main.js"]],
  ])("on one Ctrl-C under %s", async ([, command], { expect, onTestFinished }) => {
    const { press, says } = await start(command, onTestFinished);
    press("SIGINT");
    expect(await says("drained")).toBe(true);
  });

  test.for([
    ["while it drains", "echo"],
    ["once main has returned", "late-echo"],
    ["while it is busy for over a second, beside execa", "execa,busy-echo"],
  ])("when the signal is repeated %s", async ([, modes], { expect, onTestFinished }) => {
    const { child, says, closed } = await start([node, "main.js", modes], onTestFinished);
    child.kill("SIGINT");
    expect(await says("drained")).toBe(true);
    expect(await closed).toEqual([0, null]);
  });
});

describe.concurrent("only a signal over a second later kills", () => {
  test.for([
    ["SIGTERM", "hang"],
    ["SIGINT", "spin"],
    ["SIGTERM", "spin"],
  ])("%s, in a %s", async ([signal, modes], { expect, onTestFinished }) => {
    const { insist } = await start([node, "main.js", modes], onTestFinished);
    const { exit, ms } = await insist(signal);
    expect(exit).toEqual([null, signal]);
    expect(ms).toBeGreaterThanOrEqual(1000);
  });

  test("beside execa", async ({ expect, onTestFinished }) => {
    const { insist } = await start([node, "main.js", "execa,hang"], onTestFinished);
    expect((await insist("SIGTERM")).exit).toEqual([null, "SIGTERM"]);
  });

  test.skipIf(!canBeInit).for(["hang", "execa,hang"])(
    "process 1 (%s)",
    async (modes, { expect, onTestFinished }) => {
      const { insist } = await start([...AS_INIT, node, "main.js", modes], onTestFinished);
      const { exit, ms } = await insist("SIGTERM");
      expect(exit).toEqual([143, null]);
      expect(ms).toBeGreaterThanOrEqual(1000);
    },
  );
});
