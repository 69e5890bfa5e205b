/** The recipes of docs/threads.md, each run on one TypeScript task file. */
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { projectRoot } from "../support/child.js";
import { createConsumer, tool } from "./consumer.js";

const consumer = createConsumer();
const node = (...args) => consumer.run(process.execPath, ...args);
const EXPECTED = "6 [1,3,6]";

for (const name of ["tsx", "vitest", "@types"]) {
  symlinkSync(join(projectRoot, "node_modules", name), join(consumer.folder, "node_modules", name));
}

const program = (entry, options = "{}") => `
  import { background, Chan, withCancel } from "gopark";
  import { Threads } from "gopark/threads";
  import type { tasks } from "./work.js";

  export async function report(): Promise<string> {
    await using threads = new Threads<typeof tasks>(${entry}, ${options});
    const [ctx] = withCancel(background());
    const progress = new Chan<number>(3);
    const total: number = await threads.go("sum", ctx, [1, 2, 3], progress);
    return total + " " + JSON.stringify(await progress.recvMany(3));
  }
`;
const printing = (source) => `${source}\nreport().then(console.log);`;
const built = 'new URL("./work.js", import.meta.url)';
const source = 'new URL("./work.ts", import.meta.url)';
const withTsx =
  '{ workerOptions: { execArgv: ["--import", new URL("./register.mjs", import.meta.url).href] } }';

consumer.write({
  // An enum and an import of "./step.js" need more than Node's own stripping of types.
  "step.ts": "export enum Step { First }",
  "work.ts": `
    import type { Context, SendChan } from "gopark";
    import { serve } from "gopark/threads";
    import { Step } from "./step.js";

    export const tasks = serve({
      async sum(ctx: Context, numbers: number[], progress: SendChan<number>) {
        let total: number = Step.First;
        for (const n of numbers) await progress.send((total += n), ctx);
        return total;
      },
    });
  `,
  "register.mjs": 'import { register } from "tsx/esm/api";\nregister();',
  "main.ts": printing(program(built)),
  "main-cjs.ts": printing(program('__dirname + "/work.cjs"')),
  "main-tsx.ts": printing(program(source, withTsx)),
  "work.test.ts": `${program(source, withTsx)}
    import { expect, test } from "vitest";
    test("sum", async () => expect(await report()).toBe("${EXPECTED}"), 60_000);
  `,
  "vitest.config.js": 'export default { oxc: { target: "es2022" } };',
});

test("compiled by tsc", () => {
  const flags = "--strict --skipLibCheck --module nodenext --target es2022 --types node";
  consumer.run(tool("tsc"), ...flags.split(" "), "--outDir", "compiled", "main.ts", "work.ts");
  expect(node("compiled/main.js").trim()).toBe(EXPECTED);
});

test("under tsx", () => {
  expect(node(tool("tsx"), "main-tsx.ts").trim()).toBe(EXPECTED);
});

test.each(["forks", "threads"])("under vitest, in its pool of %s", (pool) => {
  expect(node(tool("vitest"), "run", `--pool=${pool}`)).toMatch(/Tests +1 passed/);
});

test.each([
  ["esm", "main", "js"],
  ["cjs", "main-cjs", "cjs"],
])("bundled by esbuild as %s", (format, main, extension) => {
  const flags = `--bundle --minify --platform=node --target=node20 --format=${format}`;
  const output = [`--outdir=${format}`, `--out-extension:.js=.${extension}`];
  consumer.run(tool("esbuild"), `${main}.ts`, "work.ts", ...flags.split(" "), ...output);
  expect(node(`${format}/${main}.${extension}`).trim()).toBe(EXPECTED);
});
