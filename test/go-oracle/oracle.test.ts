import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import FakeTimers from "@sinonjs/fake-timers";
import * as gopark from "gopark";
import { describe, expect, test } from "vitest";
import { settle } from "../support/settle.js";
import { replay } from "./replay.js";

describe.each([
  ["seeds-1-60.jsonl.gz", 60],
  ["seeds-1000-1999.jsonl.gz", 1000],
])("%s", (file, perFamily) => {
  const lines = gunzipSync(readFileSync(new URL(file, import.meta.url)))
    .toString()
    .trim()
    .split("\n");
  const scenarios = lines.map((line) => JSON.parse(line));

  test.each(["chan", "context", "time", "sync"])(
    "every %s scenario gives Go's outcome",
    async (family) => {
      const chosen = scenarios.filter(({ name }) => name.startsWith(family));
      expect(chosen).toHaveLength(perFamily);
      for (const { name, steps } of chosen) {
        const clock = FakeTimers.install({
          now: 0,
          toFake: ["setTimeout", "clearTimeout", "Date"],
        });
        const log = await replay(gopark, clock, settle, steps).finally(() => clock.uninstall());
        expect(log, name).toEqual(steps.map((step) => step.done));
      }
    },
  );
});
