import { expect, test } from "vitest";
import { runScript } from "../support/child.js";
import { fixture } from "./support.js";

const script = (body, before = "") =>
  runScript(`
    ${before}
    const { background, withCancel } = await import("gopark");
    const { AtomicInt, Threads } = await import("gopark/threads");
    const pool = new Threads(${JSON.stringify(fixture("tasks"))}, { procs: 2 });
    ${body}
  `);

test("a script whose only work is one call gets the result, then exits", async () => {
  const result = await script(`console.log(await pool.go("echo", "hello"));`);
  expect(result).toMatchObject({ stdout: "hello\n", stderr: "", code: 0 });
});

test("close delivers everything that a worker has printed", async () => {
  const { stdout, code } = await script(`
    await pool.go("run", "() => { for (let i = 0; i < 100; i++) console.log(i); }");
    await pool.close();
  `);
  expect([stdout.trim().split("\n").length, code]).toEqual([100, 0]);
});

test("a failure that nobody handles is one unhandled rejection; a cancellation is none", async () => {
  const { stdout, code } = await script(`
    process.on("unhandledRejection", (error) => console.log(error.message));
    const [ctx, cancel] = withCancel(background());
    pool.go("park", new AtomicInt(), ctx);
    cancel();
    pool.go("id", ctx);
    pool.go("run", "() => { throw new Error('boom'); }");
  `);
  expect([stdout, code]).toEqual(["boom\n", 0]);
});

test("an idle pool never wakes up", async () => {
  const { stdout } = await script(`
    const { createHook } = await import("node:async_hooks");
    const { setTimeout } = await import("node:timers/promises");
    const countCallbacks = \`() => {
      globalThis.callbacks = 0;
      const hooks = process.getBuiltinModule("async_hooks");
      hooks.createHook({ before: () => globalThis.callbacks++ }).enable();
    }\`;
    await Promise.all(Array.from({ length: 1000 }, () => pool.go("id")));
    await setTimeout(200);
    await pool.go("run", countCallbacks);
    await setTimeout(200);
    let callbacks = 0;
    const promise = setTimeout(1000);
    const hook = createHook({ before: () => callbacks++ }).enable();
    await promise;
    hook.disable();
    console.log(JSON.stringify({ callbacks, inWorker: await pool.go("run", "() => callbacks") }));
  `);
  const { callbacks, inWorker } = JSON.parse(stdout);
  // The script's own timer accounts for these.
  expect(callbacks).toBeLessThanOrEqual(2);
  // And the two calls for these, where a 20 ms timer would add 50.
  expect(inWorker).toBeLessThan(40);
});

test("a stuck thread is stopped under fake timers installed before import", async () => {
  const result = await script(
    `
    const [ctx, cancel] = withCancel(background());
    const gate = new AtomicInt();
    pool.setProcs(1);
    await pool.go("id");
    pool.go("hold", gate, ctx);
    while (gate.load() === 0);
    cancel();
    await pool.go("id");
    await pool.close();
    console.log(pool.stats().handoffs, pool.stats().preemptions);
  `,
    `(await import("@sinonjs/fake-timers")).default.install({ toNotFake: ["nextTick"] });`,
  );
  expect(result).toMatchObject({ stdout: "1 1\n", code: 0 });
});
