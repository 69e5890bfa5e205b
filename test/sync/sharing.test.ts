import {
  background,
  Chan,
  gosched,
  Once,
  onceValue,
  Pool,
  SyncMap,
  WaitGroup,
  withCancel,
} from "gopark";
import { afterEach, describe, expect, test, vi } from "vitest";
import { bytesKeptPerRound } from "../support/memory.js";
import { settle } from "../support/settle.js";

afterEach(() => vi.useRealTimers());

test("WaitGroup.go counts a function until it ends, however it ends", async () => {
  const group = new WaitGroup();
  const results = [
    group.go(async (a, b) => a + b, 1, 2),
    group.go(() => Promise.reject("why")).catch(String),
  ];
  await group.wait();
  expect(await Promise.all(results)).toEqual([3, "why"]);
  expect(() => group.done()).toThrow("negative");
  await group.wait();
});

describe("Once", () => {
  test("every caller, early or late, gets the one run's error", async () => {
    const run = vi.fn(() => Promise.reject("why"));
    const get = onceValue(run);
    const early = await Promise.all([get().catch(String), get().catch(String)]);
    expect([...early, await get().catch(String), run.mock.calls.length]).toEqual([
      "why",
      "why",
      "why",
      1,
    ]);
  });

  test("cancelling abandons only the wait", async () => {
    const [once, ch] = [new Once(), new Chan()];
    const [ctx, cancel] = withCancel(background());
    const first = once.do(() => ch.recv(), ctx);
    cancel();
    await expect(first).rejects.toBe(ctx.err());
    await ch.send("value");
    expect(await once.do(() => "other")).toBe("value");
  });
});

describe("Pool", () => {
  test("it resets on put, reuses the newest, and keeps at most max", () => {
    const pool = new Pool(() => ["new"], { reset: (item) => item.push("reset"), max: 2 });
    for (const name of "abc") pool.put([name]);
    expect([pool.get(), pool.get(), pool.get()]).toEqual([["b", "reset"], ["a", "reset"], ["new"]]);
  });

  test("each object is dropped after 10 idle seconds", () => {
    vi.useFakeTimers();
    const pool = new Pool(() => "new");
    pool.put("old");
    vi.advanceTimersByTime(1);
    pool.put("young");
    vi.advanceTimersByTime(9999);
    expect([pool.get(), pool.get()]).toEqual(["young", "new"]);
    vi.advanceTimersByTime(1);
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe("SyncMap", () => {
  const slowly = (fn) => async (value) => {
    await gosched();
    return fn(value);
  };

  test("no update is lost across an await, and a failed one stores nothing", async () => {
    const map = new SyncMap([["n", 0]]);
    const failed = map.update("n", () => Promise.reject("why")).catch(String);
    await Promise.all(
      Array.from({ length: 500 }, () =>
        map.update(
          "n",
          slowly((n) => n + 1),
        ),
      ),
    );
    expect([map.get("n"), await failed, map instanceof Map]).toEqual([500, "why", true]);
  });

  test("one key does not hold up another", async () => {
    const [map, ch] = [new SyncMap(), new Chan()];
    await Promise.all([map.update("a", () => ch.recv()), map.update("b", () => ch.send(1))]);
    expect(map.get("a")).toBe(1);
  });

  test("loadOrCreate creates once, undefined included, and the next caller retries a failure", async () => {
    const map = new SyncMap();
    const create = vi.fn(slowly(() => undefined));
    const failed = map.loadOrCreate("k", () => Promise.reject("why")).catch(String);
    await Promise.all([failed, map.loadOrCreate("k", create), map.loadOrCreate("k", create)]);
    await map.loadOrCreate("k", create);
    expect([create.mock.calls.length, map.has("k")]).toEqual([1, true]);
  });

  test.each([
    ["set", (map) => map.set("k", "plain"), "plain"],
    ["delete", (map) => map.delete("k"), undefined],
    ["clear", (map) => map.clear(), undefined],
  ])("a %s during an update is not undone by it", async (_, write, expected) => {
    const [map, ch] = [new SyncMap([["k", "old"]]), new Chan()];
    const updating = map.update("k", () => ch.recv());
    await settle();
    write(map);
    await ch.send("stale");
    await updating;
    expect(map.get("k")).toBe(expected);
  });

  test("it keeps no lock for a key that is not in use", async () => {
    const map = new SyncMap();
    let key = 0;
    const round = () => map.update(++key, () => 1).then(() => map.delete(key));
    expect(await bytesKeptPerRound(50_000, round)).toBeLessThan(20);
  });
});
