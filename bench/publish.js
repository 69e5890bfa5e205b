/** Rewrites the tables and the chart of docs/performance.md from the results that `--save` wrote. */
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { chart } from "./chart.js";
import { figure, judge } from "./report.js";

const path = (relative) => new URL(relative, import.meta.url);
const runs = readdirSync(path("results")).map((file) =>
  JSON.parse(readFileSync(path(`results/${file}`))),
);
const nodes = runs.map(({ node }) => `Node ${/\d+/.exec(node)}`);
const table = (head, rows) =>
  [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");

/** Each workload, as a list of its results in every run. */
const workloads = runs[0].workloads.map(({ name }) =>
  runs.map((run) => run.workloads.find((other) => other.name === name)),
);

function targets() {
  const rows = workloads.flatMap((inRuns) =>
    inRuns[0].targets.map((_, index) => {
      const verdicts = inRuns.map((workload) => judge(workload, workload.targets[index]));
      const goals = [...new Set(verdicts.map(({ goal }) => goal))].join(", then ");
      return [
        index === 0 ? inRuns[0].name : "",
        goals,
        ...verdicts.map(({ got, met }) => (met ? got : `**${got}, missed**`)),
      ];
    }),
  );
  return table(["Work", "Target", ...nodes], rows);
}

function timings(group) {
  const cell = ({ unit, results }, contender) => {
    const { median, timerDelay } = results[contender];
    return `${figure(median)} ${unit}${timerDelay === null ? "" : ` (${figure(timerDelay)})`}`;
  };
  const rows = workloads
    .filter(([first]) => first.group === group)
    .flatMap((inRuns) =>
      Object.keys(inRuns[0].results).map((contender, index) => [
        index === 0 ? inRuns[0].name : "",
        contender,
        ...inRuns.map((workload) => cell(workload, contender)),
      ]),
    );
  return table(["Work", "Contender", ...nodes], rows);
}

const setup = () =>
  `Measured on ${runs[0].machine}, with Node ${runs.map(({ node }) => node).join(" and ")}, and ${runs[0].go}.`;
const sections = { setup, targets };

const page = readFileSync(path("../docs/performance.md"), "utf8").replace(
  /<!-- (\w+) -->\n.*?<!-- end -->/gs,
  (_, name) => `<!-- ${name} -->\n${(sections[name] ?? timings)(name)}\n<!-- end -->`,
);
writeFileSync(path("../docs/performance.md"), page);

const headline = runs[0].workloads.find(({ name }) => name === "unbuffered message");
writeFileSync(
  path("../docs/performance.svg"),
  chart(`Unbuffered messages between two goroutines, ${nodes[0]}`, headline.results),
);
