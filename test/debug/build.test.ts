/** What a program gets from the built package. */
import { expect, test } from "vitest";
import { runNode, runScript } from "../support/child.js";

const STUCK = `import { Chan, go, Mutex } from "gopark";
import { main } from "gopark/node";
await main(async function run() {
  const lock = new Mutex();
  await lock.lock();
  go(async function worker() { await lock.lock(); });
  await new Chan().recv();
});`;

const runWithDebug = (source, GOPARK_DEBUG) =>
  runNode(["--input-type=module", "--eval", source], { env: { ...process.env, GOPARK_DEBUG } });

test("with GOPARK_DEBUG=1, main's deadlock report is the dump", async () => {
  const { stderr, code } = await runWithDebug(STUCK, "1");
  const report = stderr
    .replace(/\(?file:\S*?(:\d+):\d+\)?/g, "line$1")
    .replace(/[\d.]+m?s\]/g, "T]");
  expect(code).toBe(1);
  expect(report).toContain(`all goroutines are asleep - deadlock!

goroutine 1 (run) [chan receive, T]:
    at run line:7
  created
    at line:3

goroutine 2 (worker) [Mutex.lock, T]:
    at worker line:6
  lock held by goroutine 1 (run)
    at run line:5
  created by goroutine 1
    at run line:6
`);
});

test("without it, the report has the monitor's stacks", async () => {
  const { stderr } = await runWithDebug(STUCK, "");
  expect(stderr).toMatch(/1 call \[chan receive, .*\]:\n {4}at async run \(.*:7:\d+\)\n/);
  expect(stderr).toMatch(/1 call \[Mutex.lock, .*\]:\n {4}at async worker \(.*:6:\d+\)\n/);
});

test("with the monitor off too, it counts the calls and says how to see more", async () => {
  const { stderr } = await runWithDebug(STUCK.replace(/\}\);$/, "}, { monitor: false });"), "");
  expect(stderr).toContain("1 blocked in chan receive");
  expect(stderr).toContain("1 blocked in Mutex.lock");
  expect(stderr).toContain("GOPARK_DEBUG=1");
});

test("calls that blocked before recording began are still counted", async () => {
  const { stderr } = await runScript(`
    import { Chan, select } from "gopark";
    import { enable } from "gopark/debug";
    import { main } from "gopark/node";
    new Chan().send(1);
    enable();
    await main(() => select({}));`);
  expect(stderr).toMatch(/\[select, .*Without stacks:\n {2}1 blocked in chan send\n/s);
});

test("gopark loads neither entry, whatever the environment says", async () => {
  const { stdout } = await runWithDebug(
    `import { createRequire } from "node:module";
    import { readFileSync } from "node:fs";
    const require = createRequire(process.cwd() + "/");
    const loaded = () => Object.keys(require.cache).some((file) =>
      /class Recorder|Recorder = class|fake-timers/.test(readFileSync(file, "utf8")) && file.includes("/cjs/"));
    require("gopark");
    console.log(loaded());
    require("gopark/debug");
    console.log(loaded());`,
    "1",
  );
  expect(stdout).toBe("false\ntrue\n");
});
