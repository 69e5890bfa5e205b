import * as gopark from "gopark";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { runScript } from "../support/child.js";
import { userTests } from "./fake-timers-suite.js";

const names = Object.keys(userTests(gopark));

describe.each(["before", "after"])("fake timers installed %s the import", (when) => {
  test.each(names)("vitest: %s", async (name) => {
    onTestFinished(() => void vi.useRealTimers());
    vi.useFakeTimers();
    if (when === "before") vi.resetModules();
    const library = when === "before" ? await import("gopark") : gopark;
    await userTests(library, vi.advanceTimersByTimeAsync)[name]();
  });

  test("node:test", async () => {
    const script = `
      import { mock, test } from "node:test";
      import { userTests } from "./test/integration/fake-timers-suite.js";
      ${when === "after" ? 'await import("gopark");' : ""}
      mock.timers.enable();
      const tests = userTests(await import("gopark"), (ms) => mock.timers.tick(ms));
      for (const [name, body] of Object.entries(tests)) await test(name, body);
      mock.timers.reset();`;
    const { stdout, code } = await runScript(script, ["--test-reporter=tap"]);
    expect(stdout).toContain(`# pass ${names.length}\n`);
    expect(code).toBe(0);
  });
});
