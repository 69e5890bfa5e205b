import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { projectRoot } from "../support/child.js";
import { createConsumer, tool } from "./consumer.js";

const { folder, installed, run, write } = createConsumer();
const node = process.execPath;
const bundle = (entry, outfile, ...flags) =>
  run(tool("esbuild"), entry, "--bundle", `--outfile=${outfile}`, ...flags);

/** Uses every entry point, and p-limit and abort-controller-x through them. */
const PROGRAM = `async function program() {
  const { Chan, go, limit, retry, select, sleep } = gopark;
  const ch = new Chan();
  go(() => limit(1)(() => retry(() => ch.send("sent"))));
  const { value } = await goNode.main((ctx) => select({ ch, ctx }));
  await testing.synctest(() => sleep(86_400_000));
  const { events } = await debug.trace(() => go(() => {}));
  return [value, new threads.AtomicInt(7).load(), events.length > 0].join();
}`;
const EXPECTED = "sent,7,true";
const entries = Object.entries({
  gopark: "gopark",
  goNode: "gopark/node",
  testing: "gopark/testing",
  debug: "gopark/debug",
  threads: "gopark/threads",
});
const byImport = `${entries.map(([name, path]) => `import * as ${name} from "${path}";`).join("\n")}\n${PROGRAM}\n`;
const byRequire = `${entries.map(([name, path]) => `const ${name} = require("${path}");`).join("\n")}\n${PROGRAM}\n`;
const PRINT = "program().then(console.log);";

write({
  "import.mjs": byImport + PRINT,
  "import.mts": byImport + PRINT,
  "import.cts": byImport + PRINT,
  "require.cjs": byRequire + PRINT,
});

test.each([
  [node, "import.mjs"],
  [node, "require.cjs"],
  [tool("tsx"), "import.mts"],
  [tool("tsx"), "import.cts"],
])("%s runs %s", (command, file) => {
  expect(run(command, file).trim()).toBe(EXPECTED);
});

const BOTH = `const loading = import("gopark");
  const required = require("gopark");
  loading.then((imported) => {
    imported.go(() => {});
    console.log(required.Chan === imported.Chan, required.stats().goroutines);
  });`;

test("import and require at once share one scheduler, bundled or not", () => {
  write({ "both.cjs": BOTH });
  bundle("both.cjs", "out/both.cjs", "--platform=node");
  expect([run(node, "both.cjs"), run(node, "out/both.cjs")]).toEqual(["true 1\n", "true 1\n"]);
});

test("jest runs it as CommonJS", () => {
  write({
    "jest/program.test.cjs": `${byRequire} test("program", async () => expect(await program()).toBe("${EXPECTED}"));`,
  });
  const report = JSON.parse(run(tool("jest"), "--json", "--testRegex", "jest/program"));
  expect(report.numPassedTests).toBe(1);
});

const REQUIRE =
  'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);';

test.each([
  ["cjs", "out/bundle.cjs", []],
  // The clock behind gopark/testing is CommonJS that requires Node's modules.
  ["esm", "out/bundle.mjs", [`--banner:js=${REQUIRE}`]],
])("esbuild bundles every entry as %s", (format, outfile, flags) => {
  bundle("import.mjs", outfile, "--platform=node", `--format=${format}`, ...flags);
  expect(run(node, outfile).trim()).toBe(EXPECTED);
});

test("a service bundles as ESM with no further setting", () => {
  write({
    "service.js": `import { go, retry } from "gopark"; import { main } from "gopark/node";
    import { dump, enable } from "gopark/debug";
    enable(); await main(() => retry(() => go(function named() { console.log(dump()); })));`,
  });
  bundle("service.js", "out/service.js", "--platform=node", "--format=esm");
  expect(run(node, "out/service.js")).toContain("(named)");
});

test("Chan and select alone come to at most 8 KB gzipped, for a browser, and work", () => {
  write({
    "small.js":
      'import { Chan, select } from "gopark"; const a = new Chan(); a.send(1); select({ a }).then((r) => console.log(r.value));',
  });
  bundle("small.js", "out/small.js", "--minify", "--format=esm");
  expect(gzipSync(readFileSync(join(folder, "out/small.js"))).length).toBeLessThanOrEqual(8192);
  expect(run(node, "out/small.js")).toBe("1\n");
});

test("the main entry loads no other entry's code", () => {
  write({
    "loaded.cjs": 'require("gopark"); console.log(Object.keys(require.cache).join("\\n"));',
  });
  const loaded = run(node, "loaded.cjs").trim().split("\n").slice(1);
  const files = loaded.map((path) => readFileSync(path, "utf8"));
  // The core is whole in one file, so no hot call goes through CommonJS getters.
  const parts = ["Chan", "GoPool", "Flow", "Scope"].map((name) => `var ${name} = class`);
  expect(files.filter((file) => parts.every((part) => file.includes(part)))).toHaveLength(1);
  expect(files.join("")).not.toMatch(/require\("node:|fake-timers|Recorder/);
});

test("publint and are-the-types-wrong find nothing", () => {
  expect(run(tool("publint"), "run", installed, "--strict", "--level", "suggestion")).toContain(
    "All good!",
  );
  expect(run(tool("attw"), installed)).toContain("No problems found");
});

const TYPED = `${entries.map(([name, path]) => `export * as ${name} from "${path}";`).join("\n")}
  import { background, Chan, limit, Mutex, select, withCancel } from "gopark";
  import { main } from "gopark/node";
  export async function typed(): Promise<number> {
    const [ctx, cancel] = withCancel(background());
    using _ = cancel;
    using guard = await new Mutex().lock(ctx.signal);
    const r = await main((inner) => select({ a: new Chan<number>(), inner }));
    // @ts-expect-error the types are real, not any
    const wrong: string = await limit(1)(() => 1);
    return r.ok ? r.value : 0;
  }`;

test.each([
  ["nodenext", "nodenext", "typed.mts", []],
  ["nodenext", "nodenext", "typed.cts", []],
  ["nodenext", "nodenext", "typed.mts", ["node"]],
  ["esnext", "bundler", "typed.ts", []],
])(
  "types compile with module %s, resolution %s, in %s, with the types %j",
  (module, moduleResolution, file, types) => {
    const typeRoots = [join(projectRoot, "node_modules/@types")];
    const compilerOptions = {
      module,
      moduleResolution,
      target: "es2022",
      lib: ["es2022"],
      types,
      typeRoots,
      strict: true,
      skipLibCheck: false,
      noEmit: true,
    };
    write({ [file]: TYPED, "tsconfig.json": JSON.stringify({ compilerOptions, files: [file] }) });
    expect(run(tool("tsc"))).toBe("");
  },
);

test("it installs from a git URL", { timeout: 300_000 }, () => {
  // A repository of the working tree, so that uncommitted changes are tested too.
  const repository = mkdtempSync(join(tmpdir(), "gopark-git-"));
  onTestFinished(() => rmSync(repository, { recursive: true }));
  const git = (...args) =>
    execFileSync("git", ["--git-dir", repository, ...args], { cwd: projectRoot, stdio: "pipe" });
  git("init", "--bare");
  git("--work-tree", ".", "add", ".");
  git(
    "--work-tree",
    ".",
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
    "commit",
    "-m",
    "snapshot",
  );
  write({ "from-git/package.json": "{}", "from-git/import.mjs": byImport + PRINT });
  run(
    "npm",
    "install",
    "--prefix",
    "from-git",
    "--prefer-offline",
    `git+${pathToFileURL(repository)}`,
  );
  expect(readFileSync(join(folder, "from-git/package.json"), "utf8")).toContain("git+file");
  expect(run(node, "from-git/import.mjs").trim()).toBe(EXPECTED);
});
