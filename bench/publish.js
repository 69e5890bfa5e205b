/** Rewrites the tables and charts of docs/performance.md from the results that `--save` wrote. */
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { goodputChart, latencyChart } from "./chart.js";
import { figure } from "./report.js";

/** Ratios move by about this much from run to run, so a smaller difference is none. */
const NOISE = 1.1;

const path = (relative) => new URL(relative, import.meta.url);
const runs = readdirSync(path("results")).map((file) =>
  JSON.parse(readFileSync(path(`results/${file}`))),
);
const nodes = runs.map(({ node }) => `Node ${/\d+/.exec(node)}`);
const table = (head, rows) =>
  [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
const inEachRun = (name, cell) =>
  runs.map(({ workloads }) => cell(workloads.find((workload) => workload.name === name).results));
const named = (start) => runs[0].workloads.filter(({ name }) => name.startsWith(start));
const times = (ratio) => `${Number(ratio.toPrecision(2))}x`;

function verdict(ours, theirs) {
  if (theirs / ours > NOISE) return `${times(theirs / ours)} faster`;
  return ours / theirs > NOISE ? `${times(ours / theirs)} slower` : "level";
}

const BEST = "the best setting of piscina or tinypool";

function timeOf({ gopark, ...others }, peer) {
  return peer === BEST
    ? Math.min(...Object.values(others).map(({ median }) => median))
    : others[peer].median;
}

/** Rows of `[workload, peer, subject = "gopark"]`. */
const comparisons = (rows) => () =>
  table(
    ["Work", `Time, ${nodes[0]}`, "Against", ...nodes],
    rows.map(([name, peer, subject = "gopark"], index) => {
      const { unit, results } = runs[0].workloads.find((workload) => workload.name === name);
      const repeated =
        name === rows[index - 1]?.[0] && subject === (rows[index - 1][2] ?? "gopark");
      const work =
        subject === "gopark" || name.includes("monitor") ? name : name.replace("a ctx", subject);
      return [
        ...(repeated ? ["", ""] : [work, `${figure(results[subject].median)} ${unit}`]),
        peer,
        ...inEachRun(name, (all) => verdict(all[subject].median, timeOf(all, peer))),
      ];
    }),
  );

const GATEWAY = "p99 latency of a Fastify gateway beside CPU-heavy work";
const LONG_RUNS = "unbuffered message, in runs ten times as long";
const PORT = "a bare MessagePort";

const sections = {
  setup: () =>
    `Measured on ${runs[0].machine}, with Node ${runs.map(({ node }) => node).join(" and ")}, and ${runs[0].go}.`,
  latency: () =>
    table(
      ["Beside", ...nodes, "Background's share"],
      named("a request beside").map(({ name, results }) => [
        name.replace("a request beside ", ""),
        ...inEachRun(name, ({ gopark: { median, details } }) =>
          [median, details["95th percentile, x idle"], details["150 new connections, x idle"]]
            .map(times)
            .join(", "),
        ),
        `${Math.round(results.gopark.details["background alone, %"])}%`,
      ]),
    ),
  comparisons: comparisons([
    ["a request at saturation", "plain async handlers"],
    [GATEWAY, "p-limit and async-channel, yielding after each job"],
    ["unbuffered message", "effect"],
    ["unbuffered message", "async-channel"],
    [LONG_RUNS, "effect"],
    [LONG_RUNS, "async-channel"],
    ["buffered message, capacity 64", "effect"],
    ["buffered message, capacity 64", "async-channel"],
    ["select over 4 channels", "js-csp"],
    ["unbuffered message, given a ctx", "no ctx", "a deadline"],
    ["unbuffered message, given a ctx", "no ctx", "an outside signal"],
    ["withTimeout and cancel", "AbortController and timer"],
    ["withTimeout, its signal, and cancel", "AbortController and timer"],
    ["Mutex, 100 contending", "async-sema"],
    ["Mutex, 100 contending", "async-mutex"],
    ["KeyedMutex, 100 callers on 10 keys", "async-lock"],
    ["GoPool.run, bursts of 100", "p-limit"],
    ["GoPool.run, bursts of 100", "fastq"],
    ["GoPool.run, bursts of 20000", "p-limit"],
    ["GoPool.run, bursts of 20000", "fastq"],
    ["GoPool.map, 20000 items", "p-map's pMapIterable"],
    ["limit, bursts of 100", "p-limit"],
    ["10 priorities, bursts of 100", "p-queue"],
    ["10 priorities, bursts of 100, in runs ten times as long", "p-queue"],
    ["10 priorities, bursts of 20000", "p-queue"],
    ["one task at a time for each of 50 keys, bursts of 100", "bottleneck"],
    ["Batcher, batches of 100, bursts of 100", "DataLoader"],
    ["unbuffered message, under the monitor", "not loaded", "monitoring"],
  ]),
  threads: comparisons([
    ["tiny tasks, 1,000 in flight", BEST],
    ["5 ms tasks", BEST],
    ["1 MB arguments, cloned", BEST],
    ["1 MB arguments, transferred", BEST],
    ["a map of rows", BEST],
    ["a stream of rows", PORT],
    ["rows from a worker through a crossed channel", PORT],
    ["rows to a worker through a crossed channel", PORT],
  ]),
};

const page = readFileSync(path("../docs/performance.md"), "utf8").replace(
  /<!-- (\w+) -->\n.*?<!-- end -->/gs,
  (_, name) => `<!-- ${name} -->\n${sections[name]()}\n<!-- end -->`,
);
writeFileSync(path("../docs/performance.md"), page);
writeFileSync(
  path("../docs/latency.svg"),
  latencyChart(
    `Median time of a request beside background work, ${nodes[0]} (log scale)`,
    named("a request beside"),
  ),
);
writeFileSync(
  path("../docs/goodput.svg"),
  goodputChart(`Requests answered in time, as a part of capacity, ${nodes[0]}`, named("goodput")),
);
