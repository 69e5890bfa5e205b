import { batches, Chan, Cond, merge, select } from "gopark";
import { expect, test, vi } from "vitest";
import { collect } from "../support/services.js";

vi.resetModules();
const other = await import("gopark");

test.each([
  ["a channel", () => select({ a: new other.Chan() }), 'case "a"'],
  ["a timer", () => select([other.after(1)]), "case 0"],
  ["a send case", () => select([new other.Chan().sendCase(1)]), "case 0"],
  ["a Mutex", async () => new Cond(new other.Mutex()), "mutex"],
  ["an RWMutex", async () => new Cond(new other.RWMutex()), "mutex"],
])("%s from a second copy that cannot work says so", async (_, use, name) => {
  await expect(use()).rejects.toThrow(new RegExp(`^${name} .* two copies`));
});

test("a channel from a second copy works as a source, and its context as a case", async () => {
  expect(await collect(Chan.from(other.Chan.from([1, 2])))).toEqual([1, 2]);
  expect(await collect(merge([other.Chan.from([1, 2])]))).toEqual([1, 2]);
  const ch = new other.Chan(1);
  ch.trySend(1);
  expect((await batches(ch, { size: 2, linger: 1 }).next()).value).toEqual([1]);
  expect((await select({ ctx: other.withTimeout(other.background(), 1)[0] })).case).toBe("ctx");
});
