import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { runNode } from "./support/child.js";

const scratch = mkdtempSync(join(tmpdir(), "gopark-fingerprint-"));
afterAll(() => rmSync(scratch, { recursive: true }));

const sha256 = (content) => createHash("sha256").update(content).digest("hex");
const start = (...args) => runNode(["--import", "tsx", "examples/fingerprint/main.ts", ...args]);

function folderWith(name, files) {
  const folder = join(scratch, name);
  mkdirSync(join(folder, "sub"), { recursive: true });
  for (const [path, content] of files) writeFileSync(join(folder, path), content);
  const listing = files.map(([path, content]) => `${sha256(content)}  ${path}\n`);
  return { folder, expected: sha256(listing.sort().join("")) };
}

test("it fingerprints a folder, follows no link out of it, and agrees with itself on threads", async () => {
  const files = [
    ["empty", ""],
    ["sub/größe 1.txt", "text"],
    ["large", Buffer.alloc(700_000, 7)],
  ];
  const { folder, expected } = folderWith("small", files);
  writeFileSync(join(scratch, "outside"), "not to be read");
  symlinkSync(join(scratch, "outside"), join(folder, "file-link"));
  symlinkSync(scratch, join(folder, "folder-link"));
  const { stdout, stderr, code } = await start(folder, "--threads");
  expect({ stderr, code }).toEqual({ stderr: "", code: 0 });
  expect(stdout).toContain(`Files: 3 (0.7 MB)\nFingerprint: ${expected}\n`);
  expect(stdout).toMatch(/Speed-up on \d+ threads: \d/);
});

test("it cancels on a deadline and when the client leaves, and caps open files", async () => {
  const { folder, expected } = folderWith(
    "many",
    Array.from({ length: 4000 }, (_, i) => [`sub/${i}`, `${i}`]),
  );
  const { stdout } = await start(folder);
  expect(stdout).toContain(`Fingerprint: ${expected}`);
  expect(stdout).toMatch(/"hasty": cancelled after \d+ files: context deadline exceeded/);
  expect(stdout).toMatch(/"fickle": cancelled after \d+ files: client left/);
  expect(stdout).toContain("Peak open files: 16 of 16");
});

test("a path that is not a folder gets one clear line", async () => {
  const missing = join(scratch, "missing");
  expect(await start(missing)).toMatchObject({
    stderr: `fingerprint: ${missing} is not a folder\n`,
    code: 1,
  });
});
