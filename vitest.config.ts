import { resolve } from "node:path";
import { defineConfig } from "vitest/config";

const source = resolve(import.meta.dirname, "src");

export default defineConfig({
  // Tests import the package by name and get the source. Child processes get the build.
  resolve: {
    alias: [
      { find: /^gopark$/, replacement: `${source}/index.ts` },
      { find: /^gopark\/(\w+)$/, replacement: `${source}/$1/index.ts` },
    ],
  },
  // Node 20 has no `using`.
  oxc: { target: "es2022" },
  test: {
    include: ["test/**/*.test.ts"],
    // The default leaves a core free, which on two cores is half of them.
    maxWorkers: "100%",
    execArgv: ["--expose-gc"],
    testTimeout: 60_000,
    typecheck: { enabled: true, include: ["test/**/*.test-d.ts"], tsconfig: "test/tsconfig.json" },
  },
});
