import { expect, test } from "vitest";
import { runScript } from "../support/child.js";

async function resultOf(body) {
  const { stdout, stderr } = await runScript(`
    import { background, Chan } from "gopark";
    import { Threads } from "gopark/threads";
    import { pathToFileURL } from "node:url";
    const entry = pathToFileURL("test/integration/crossed-channels-worker.js");
    const threads = new Threads(entry, { procs: 1, workerOptions: { execArgv: [] } });
    const filled = (...values) => { const ch = new Chan(99); values.forEach((v) => ch.trySend(v)); return ch; };
    console.log(JSON.stringify(await (async () => { ${body} })()));`);
  expect(stderr).toBe("");
  return JSON.parse(stdout);
}

test("a worker can merge crossed channels", async () => {
  const got = await resultOf(`
    const out = filled();
    await threads.go("batchUp", background(), Chan.from([1, 2, 3]), Chan.from([4, 5, 6]), out);
    return out.recvMany(99);`);
  expect(got.map(({ length }) => length)).toEqual([4, 2]);
  expect(got.flat().sort()).toEqual([1, 2, 3, 4, 5, 6]);
});

test("a batch of a crossed channel lingers", async () => {
  expect(await resultOf(`return threads.go("linger", filled(1, 2));`)).toEqual([1, 2]);
});

test("cancelling Chan.from on a crossed channel loses no value", async () => {
  const { taken, error, left } = await resultOf(`
    const ch = filled(1, 2, 3, 4, 5, 6, 7, 8);
    return { ...(await threads.go("takeSome", ch)), left: await ch.recvMany(99) };`);
  expect([error, [...taken, ...left]]).toEqual(["AbortError", [1, 2, 3, 4, 5, 6, 7, 8]]);
});
