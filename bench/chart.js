import { figure } from "./report.js";

const ROW = 30;
const BAR = 230;

function panel(left, title, rows, measure, unit) {
  const max = Math.max(...rows.map(([, result]) => measure(result)));
  const bars = rows.map(([name, result], row) => {
    const [y, width] = [66 + row * ROW, (measure(result) / max) * BAR];
    const fill = name === "gopark" ? "#0b7285" : "#adb5bd";
    return `<rect x="${left}" y="${y}" width="${width.toFixed(1)}" height="20" fill="${fill}"/>
<text x="${(left + width + 6).toFixed(1)}" y="${y + 15}">${figure(measure(result))} ${unit}</text>`;
  });
  return [`<text x="${left}" y="54" font-weight="600">${title}</text>`, ...bars].join("\n");
}

/** Speed beside timer delay, for the libraries in one workload. */
export function chart(title, results) {
  const rows = Object.entries(results)
    .filter(([name]) => name !== "Go" && !name.startsWith("floor"))
    .sort(([, a], [, b]) => a.median - b.median);
  const height = 80 + rows.length * ROW;
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 ${height}" font-family="system-ui, sans-serif" font-size="13">
<title>${title}</title>
<rect width="800" height="${height}" fill="#fff"/>
<text x="16" y="26" font-size="15" font-weight="600">${title}</text>
${rows.map(([name], row) => `<text x="122" y="${81 + row * ROW}" text-anchor="end">${name}</text>`).join("\n")}
${panel(132, "Messages a second (more is better)", rows, ({ median }) => 1000 / median, "M")}
${panel(470, "Worst timer delay (less is better)", rows, ({ timerDelay }) => timerDelay, "ms")}
</svg>
`;
}
