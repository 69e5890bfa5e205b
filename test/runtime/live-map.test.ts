import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { LiveMap } from "../../src/runtime/live-map.js";

test("it agrees with a Map, and keeps no more idle keys than live ones", () => {
  const agrees = (runs) => {
    const [live, map] = [new LiveMap(), new Map()];
    for (const [adding, from, count] of runs) {
      for (let key = from; key < from + count; key++) {
        if (adding && !map.has(key)) live.add(key, map.set(key, {}).get(key));
        if (!adding && map.delete(key)) live.delete(key);
        if (live.get(key) !== map.get(key) || live.entries.size > 2 * map.size) return false;
      }
      expect(live.size).toBe(map.size);
      expect(live.values().length).toBe(map.size);
    }
    return true;
  };
  const run = fc.tuple(fc.boolean(), fc.nat(200), fc.nat(300));
  fc.assert(fc.property(fc.array(run, { maxLength: 30, size: "max" }), agrees), { seed: 1 });
});

test.each([
  [10, 1000],
  [1000, 0],
])("among %d keys, one that comes back 1,000 times is deleted %d times", (others, deletions) => {
  const live = new LiveMap();
  for (let key = 0; key < others; key++) live.add(key, {});
  const deleted = vi.spyOn(live.entries, "delete");
  for (let i = 0; i < 1000; i++) {
    live.add("hot", {});
    live.delete("hot");
  }
  expect(deleted).toHaveBeenCalledTimes(deletions);
});
