import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { Chan, GoPool, stats } from "gopark";
import { expect, test } from "vitest";
import { settle } from "../support/settle.js";

test.each([
  ["Chan.from", (source) => Chan.from(source)],
  ["GoPool.map", (source) => new GoPool(2).map(source, String)],
])("%s misses nothing that a source emits before the first pull", async (_, wrap) => {
  const input = new PassThrough();
  const lines = wrap(createInterface({ input }));
  input.emit("data", Buffer.from("a\nb\n"));
  input.emit("end");
  const got = [];
  for await (const line of lines) got.push(line);
  expect(got).toEqual(["a", "b"]);
});

test("a promise that nobody receives leaves no goroutine", async () => {
  const ch = Chan.from(Promise.resolve(1));
  await settle();
  expect(stats()).toMatchObject({ goroutines: 0, parked: 0 });
  expect(await ch.recv()).toBe(1);
});

test("a web stream is unlocked at its end", async () => {
  const stream = new Blob(["text"]).stream();
  for await (const _ of Chan.from(stream));
  expect(stream.locked).toBe(false);
});
