import { expect, test } from "vitest";
import { replay } from "./replay.js";
import { scenarios } from "./scenarios.js";

test.each(["chan", "context", "time", "sync"])(
  "every %s scenario gives Go's outcome",
  async (family) => {
    const chosen = scenarios.filter(({ name }) => name.startsWith(family));
    expect(chosen).toHaveLength(1060);
    for (const { name, steps } of chosen) {
      expect(await replay(steps), name).toEqual(steps.map((step) => step.done));
    }
  },
);
