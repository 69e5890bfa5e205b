import { expect, test } from "vitest";
import { runNode } from "./support/child.js";

test("examples/compress gives back what went in, and prints its speed-up", async () => {
  const loader = Number.parseInt(process.versions.node, 10) >= 24 ? [] : ["--import", "tsx"];
  const { stdout, stderr, code } = await runNode([...loader, "examples/compress/main.ts", "4"]);
  expect({ stderr, code }).toEqual({ stderr: "", code: 0 });
  expect(stdout).toMatch(
    /^4\.0 MB became .* the same\npeak memory: \d+ MB\nspeed-up .*: [\d.]+x\n$/,
  );
});
