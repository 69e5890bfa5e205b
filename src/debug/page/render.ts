/** The page, most urgent first: what has leaked or is piling up, then everything that is blocked. */
import { formatDuration, title } from "../format.js";
import { SCRIPT, STYLE } from "./assets.js";
import { chart, trendOf } from "./chart.js";
import { Html, html } from "./html.js";
import type { History, Status } from "./status.js";

const MAX_VERDICTS = 4;
const MAX_ROWS = 100;
/** Calls that are served sooner than this are traffic, however many more of them there are. */
const STUCK_MS = 1000;

type Tone = "leaked" | "growing" | "";

/** A line of the main table: a group of blocked calls, or of contexts that nobody has cancelled. */
interface Row {
  readonly what: string;
  readonly count: number;
  readonly oldestMs: number | undefined;
  readonly stack: readonly string[];
  readonly history: History;
  readonly tone: Tone;
  /** How its verdict opens. */
  readonly finding: string;
  readonly notes: readonly string[];
}

const number = (value: number): string =>
  value === Infinity ? "∞" : value.toLocaleString("en-US", { maximumFractionDigits: 1 });

const calls = (count: number): string => `${number(count)} ${count === 1 ? "call" : "calls"}`;

const age = (ms: number): string => (ms < 1000 ? "< 1s" : formatDuration(ms - (ms % 1000)));

const isGrowing = (history: History): boolean => (trendOf(history) ?? 0) > 0;

function trend(history: History): string {
  const perSecond = trendOf(history);
  if (perSecond === undefined) return "measuring";
  if (perSecond === 0) return "steady";
  const size = Math.abs(perSecond);
  const rate = size < 1 ? `${number(Math.round(size * 60))}/min` : `${number(Math.round(size))}/s`;
  return perSecond > 0 ? `▲ growing ${rate}` : `▼ falling ${rate}`;
}

/** The function's name, and its file without the folders. */
function shorten(frame: string): [name: string, place: string] {
  const open = frame.endsWith(")") ? frame.indexOf(" (") : -1;
  const name = open < 0 ? "" : frame.slice(0, open).replace(/^async /, "");
  const path = open < 0 ? frame.replace(/^async /, "") : frame.slice(open + 2, -1);
  return [name, path.split(/[\\/]/).slice(-2).join("/")];
}

function frame(text: string): Html {
  const [name, place] = shorten(text);
  return html`<code class="frame" title="${text}"><b>${name}</b> ${place}</code>`;
}

function rowsOf({ groups, contexts }: Status): Row[] {
  const blocked = groups.map(({ on, leaked, heldBy, ...group }): Row => {
    const growing = isLong(group) && isGrowing(group.history);
    return {
      ...group,
      what: on,
      tone: leaked > 0 ? "leaked" : growing ? "growing" : "",
      finding:
        leaked > 0
          ? `${calls(leaked)} leaked in ${on}`
          : `${calls(group.count)} piling up in ${on}`,
      notes: [
        ...(leaked > 0 ? [`${number(leaked)} can never be woken`] : []),
        ...heldBy.map((holder) => `held by ${title(holder)}, at ${holder.stack[0] ?? "?"}`),
      ],
    };
  });
  const forgotten = contexts.map(
    (leak): Row => ({
      ...leak,
      what: "Contexts not cancelled",
      oldestMs: undefined,
      tone: "leaked",
      finding: `${number(leak.count)} contexts not cancelled`,
      notes: [],
    }),
  );
  return [...blocked, ...forgotten].sort((a, b) => urgency(b) - urgency(a));
}

const isLong = ({ oldestMs = 0 }: Pick<Row, "oldestMs">): boolean => oldestMs >= STUCK_MS;

/** Calls that pile up are requests that hang now. A leak can usually wait a little. */
function urgency(row: Row): number {
  return { growing: 3, leaked: 2, "": Number(isLong(row)) }[row.tone];
}

function verdict({ tone, finding, stack, oldestMs, history }: Row): Html {
  const [name, place] = shorten(stack[0] ?? "");
  const where = place !== "" && html` at <b>${name}</b> <code>${place}</code>`;
  const since = oldestMs !== undefined && ` · for ${age(oldestMs)}`;
  return html`<p class="verdict ${tone}"><b>${finding}</b>${where}${since} · ${trend(history)}</p>`;
}

function verdicts({ monitored }: Status, rows: readonly Row[]): Html | Html[] {
  if (!monitored) {
    return html`<p class="verdict"><b>The monitor is off,</b> so there are only counts.
      Call <code>monitor()</code> at start-up, or run under <code>main</code>.</p>`;
  }
  const urgent = rows.filter(({ tone }) => tone !== "").slice(0, MAX_VERDICTS);
  // A queue that is stuck at its limit neither grows nor leaks.
  const largest = rows.find((row) => row.tone === "" && isLong(row));
  if (largest !== undefined && urgent.every(({ count }) => count < largest.count)) {
    urgent.push({
      ...largest,
      finding: `Largest wait: ${calls(largest.count)} in ${largest.what}`,
    });
  }
  if (urgent.length > 0) return urgent.map(verdict);
  return html`<p class="verdict"><b>No leak found, and no call has waited for a second.</b></p>`;
}

function tile(label: string, history: History): Html {
  return html`<div class="tile"><div><b>${number(history.at(-1)?.[1] ?? 0)}</b>
    <small>${label}</small></div>${chart(history)}</div>`;
}

/** Its first column takes the spare width, and each row ends with a chart and a trend. */
function table(heading: string, columns: readonly string[], rows: readonly Html[]): Html | false {
  const [first, ...others] = columns;
  return (
    rows.length > 0 &&
    html`<h2>${heading}</h2><table><tr><th class="wide">${first}</th>
      ${others.map((column) => html`<th>${column}</th>`)}<th>Trend</th></tr>${rows}</table>`
  );
}

function line(
  first: Html | string,
  cells: readonly (Html | string)[],
  history: History,
  tone: Tone = isGrowing(history) ? "growing" : "",
): Html {
  return html`<tr class="${tone}"><td class="wide">${first}</td>
    ${cells.map((cell) => html`<td>${cell}</td>`)}
    <td>${chart(history)}</td><td class="trend">${trend(history)}</td></tr>`;
}

function stackLine({ what, count, oldestMs, stack, history, tone, notes }: Row): Html {
  const frames = stack.length > 0 ? stack.map(frame) : html`<div class="dim">no stack</div>`;
  const where = html`<b>${what}</b> <span class="trend">${notes.join("; ")}</span>${frames}`;
  const cells = [html`<span class="count">${number(count)}</span>`];
  return line(where, [...cells, oldestMs === undefined ? "" : age(oldestMs)], history, tone);
}

function footnotes({ withoutStacks }: Status, rows: readonly Row[]): Html {
  const counts = withoutStacks.map(({ on, count }) => `${number(count)} in ${on}`);
  const hidden = rows.length - MAX_ROWS;
  return html`${hidden > 0 && html`<p>${number(hidden)} smaller groups are in the text and the JSON.</p>`}
    ${counts.length > 0 && html`<p>Blocked, without stacks: ${counts.join(", ")}.</p>`}`;
}

function namedTables({ pools, threads, channels }: Status): (Html | false)[] {
  const outOf = (used: number, limit: number): string => `${number(used)} of ${number(limit)}`;
  const poolLines = pools.map(({ name, running, size, history, ...pool }) => {
    const counts = [pool.waiting, pool.started, pool.failed, pool.shed].map(number);
    return line(name, [outOf(running, size), ...counts], history);
  });
  const threadLines = threads.map(({ name, history, ...pool }) => {
    const counts = [pool.running, pool.localQueue + pool.globalQueue].map(number);
    return line(name, [outOf(pool.threads, pool.procs), ...counts], history);
  });
  const channelLines = channels.map(({ name, len, cap, history }) =>
    line(name, [outOf(len, cap)], history),
  );
  const queue = "Waiting, last minute";
  return [
    table("Pools", ["Name", "Running", "Waiting", "Started", "Failed", "Shed", queue], poolLines),
    table("Threads", ["Name", "Threads", "Running", "Waiting", queue], threadLines),
    table("Channels", ["Name", "Buffered", "Last minute"], channelLines),
  ];
}

export function renderPage(status: Status): string {
  const { pid, time, history } = status;
  const rows = rowsOf(status);
  const stackLines = rows.slice(0, MAX_ROWS).map(stackLine);
  return html`<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">
<title>gopark · process ${pid}</title><style>${new Html(STYLE)}</style>
<p id="stale" hidden><b>The process is not answering.</b> It may be busy, or gone. This is its last answer.</p>
<main id="status">
<header><h1>gopark</h1>process ${pid} · ${new Date(time).toISOString().slice(11, 19)} UTC
  <nav><a href="?format=text">text</a> · <a href="?format=json">JSON</a></nav></header>
${verdicts(status, rows)}
<div class="tiles">${tile("blocked calls", history.parked)}${tile("goroutines", history.goroutines)}
  ${tile("waiting for the thread", history.runnable)}</div>
${table("Where calls are blocked", ["Waiting in", "Count", "Oldest", "Last minute"], stackLines)}
${footnotes(status, rows)}
${namedTables(status)}
</main><script>${new Html(SCRIPT)}</script></html>`.text;
}
