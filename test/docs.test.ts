/**
 * Every `ts` block in the README and docs is type-checked against the build, as are the examples.
 * A block is also run, unless it `declare`s what it assumes or opens with a file name in a comment.
 * If "It prints:" and a `text` block follow it, that must be its output.
 */
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { projectRoot, runNode } from "./support/child.js";

// Inside the project, where the name `gopark` resolves.
const scratch = join(projectRoot, ".doc-blocks");
const docs = readdirSync(join(projectRoot, "docs")).filter((name) => name.endsWith(".md"));
const pages = ["README.md", "CONTRIBUTING.md", ...docs.map((name) => `docs/${name}`)].map(
  (page) => ({
    page,
    text: readFileSync(join(projectRoot, page), "utf8"),
  }),
);

const BLOCK = /^```(ts|js)\n(.*?)^```(?:\n\nIt prints:\n\n```text\n(.*?)^```)?/gms;
const blocks = pages.flatMap(({ page, text }) =>
  [...text.matchAll(BLOCK)].map(([, language, code, output], index) => {
    const name = /^\/\/ ([\w.-]+\.[cm]?[jt]s)\b/.exec(code)?.[1];
    const file = join(page, name ?? `block-${index + 1}.${language}`);
    return { file, code, output, whole: !name && !/^declare /m.test(code) };
  }),
);

beforeAll(() => {
  for (const { file, code } of blocks) {
    mkdirSync(dirname(join(scratch, file)), { recursive: true });
    writeFileSync(join(scratch, file), code);
  }
  const compilerOptions = {
    noUnusedLocals: false,
    allowJs: true,
    checkJs: true,
    moduleDetection: "force",
  };
  const include = ["**/*", "../examples", "../bench/soak.ts"];
  writeFileSync(
    join(scratch, "tsconfig.json"),
    JSON.stringify({ extends: "../tsconfig.json", compilerOptions, include }),
  );
});
afterAll(() => rmSync(scratch, { recursive: true }));

test("the blocks and the examples type-check", async () => {
  expect(await runNode(["node_modules/typescript/bin/tsc", "-p", scratch])).toMatchObject({
    stdout: "",
    code: 0,
  });
});

test.each(blocks.filter(({ whole }) => whole))("$file runs", async ({ file, output }) => {
  const { stdout, stderr, code } = await runNode(["--import", "tsx", join(scratch, file)]);
  expect({ stderr, code }).toEqual({ stderr: "", code: 0 });
  if (output !== undefined) expect(stdout).toBe(output);
});

test.each(pages)("the links in $page lead somewhere", ({ page, text }) => {
  const targets = [...text.replace(/^```.*?^```/gms, "").matchAll(/\]\(([^)#:]+)[)#]/g)].map(
    (match) => match[1],
  );
  expect(targets.filter((target) => !existsSync(join(projectRoot, dirname(page), target)))).toEqual(
    [],
  );
});
