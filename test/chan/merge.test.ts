import fc from "fast-check";
import { background, Chan, merge, withCancel } from "gopark";
import { expect, test } from "vitest";
import { collect, expectNoLeaks, range } from "../support/services.js";
import { settle, track } from "../support/settle.js";

expectNoLeaks();

test("it gives every value, keeps each channel's order, and closes when all have", async () => {
  const odd = [null, undefined, false, new Error("data")];
  const got = await collect(merge([Chan.from(range(100)), Chan.from(odd), Chan.from([])]));
  expect(got.filter((value) => typeof value === "number")).toEqual(range(100));
  expect(got.filter((value) => typeof value !== "number")).toEqual(odd);
});

test("a merge of nothing is closed", async () => {
  expect(await collect(merge([]))).toEqual([]);
});

test("100,000 channels merge", async () => {
  const channels = range(100_000).map((id) => {
    const ch = new Chan(1);
    ch.trySend(id);
    ch.close();
    return ch;
  });
  expect(new Set(await collect(merge(channels))).size).toBe(100_000);
});

test("a busy channel does not starve a quiet one", async () => {
  const got = await collect(
    merge([Chan.from(range(1000), { capacity: 1000 }), Chan.from(["rare"])]),
  );
  expect(got.indexOf("rare")).toBeLessThan(100);
});

test("the first error comes after the values in hand, and the rest stay put", async () => {
  const [healthy, failing, second] = [new Chan(5), new Chan(), new Chan()];
  await healthy.sendAll([1, 2, 3]);
  const merged = merge([healthy, failing, second]);
  await settle();
  failing.close("first");
  second.close("second");
  await settle();
  const got = [];
  await expect(collect(merged, got)).rejects.toBe("first");
  expect([got, await healthy.recvMany(5)]).toEqual([[1], [2, 3]]);
});

test("however it is stopped, each value is delivered or still in its channel, once", async () => {
  const step = fc.constantFrom(0, 1, 2, 0, 1, 2, "receive", "microtask", "settle");
  const scripts = [fc.array(step, { size: "medium" }), fc.boolean()];
  const property = fc.asyncProperty(...scripts, async (script, byError) => {
    const [ctx, cancel] = withCancel(background());
    const inputs = range(3).map(() => new Chan(Infinity));
    const failing = new Chan();
    const merged = merge([...inputs, failing], ctx);
    const receives = [];
    let sent = 0;
    for (const action of script) {
      if (action === "receive") receives.push(track(merged.recv()));
      else if (action === "microtask") await undefined;
      else if (action === "settle") await settle();
      else inputs[action].trySend(sent++);
    }
    byError ? failing.close("failed") : cancel();
    const got = [];
    await expect(collect(merged, got)).rejects.toBe(ctx.err() ?? "failed");
    await settle();
    for (const { state, value } of receives) if (state === "resolved") got.push(value);
    for (const input of inputs) while (input.len > 0) got.push(input.tryRecv()[0]);
    expect(got.sort((a, b) => a - b)).toEqual(range(sent));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
