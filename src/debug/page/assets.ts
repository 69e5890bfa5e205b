/** The page's style and script. Both are inline, and the only ones that its policy allows. */

export const STYLE = `
:root { color-scheme: light dark; --ink: #1c2128; --dim: #59636e; --line: #d8dee4; --page: #f6f8fa;
  --card: #fff; --calm: #0969da; --bad: #cf222e; --warn: #9a6700 }
@media (prefers-color-scheme: dark) { :root { --ink: #e6edf3; --dim: #9198a1; --line: #30363d;
  --page: #0d1117; --card: #161b22; --calm: #58a6ff; --bad: #ff7b72; --warn: #d29922 } }
body { margin: 0 auto; max-width: 1180px; padding: 16px 24px; background: var(--page);
  color: var(--ink); font: 14px/1.4 system-ui, sans-serif; font-variant-numeric: tabular-nums }
a { color: var(--calm) }
header { display: flex; gap: 12px; align-items: baseline; color: var(--dim) }
header nav { margin-left: auto }
h1 { margin: 0; font-size: 18px; color: var(--ink) }
h2 { margin: 18px 0 6px; font-size: 14px }
small, th, .dim { color: var(--dim); font-weight: 400; font-size: 12px }
code { font: 12px/1.5 ui-monospace, monospace; overflow-wrap: anywhere }
.frame { display: block }
.frame + .frame { color: var(--dim) }
.frame + .frame b { font-weight: 400 }
.verdict, .tile, table, #stale { background: var(--card); border: 1px solid var(--line); border-radius: 6px }
.verdict, #stale { margin: 8px 0 0; padding: 8px 14px; border-left: 5px solid var(--tone, var(--calm));
  font-size: 16px; overflow-wrap: anywhere }
.verdict > b:first-child, .trend { color: var(--tone, var(--dim)) }
.growing, #stale { --tone: var(--bad) }
.leaked { --tone: var(--warn) }
.leaked .trend, .growing .trend { font-weight: 600 }
.tiles { display: flex; flex-wrap: wrap; gap: 10px; margin-top: 12px }
.tile { flex: 1; display: flex; gap: 12px; justify-content: space-between; align-items: center; padding: 8px 14px }
.tile b, .count { display: block; font-size: 20px; font-weight: 600; line-height: 1.2 }
table { width: 100%; border-spacing: 0 }
th, td { padding: 6px 14px; text-align: right; vertical-align: top; white-space: nowrap }
td { border-top: 1px solid var(--line) }
.wide { width: 100%; text-align: left; white-space: normal; overflow-wrap: anywhere }
svg { width: 150px; height: 32px; display: block; overflow: visible; color: var(--tone, var(--calm)) }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5 }
polygon { fill: currentColor; opacity: .12 }
line { stroke: var(--line) }
`;

/** A process that has stopped answering is the very thing that its reader must be told of. */
export const SCRIPT = `
async function refresh() {
  const stale = document.getElementById("stale");
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(3000) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    const main = fresh.getElementById("status");
    if (main === null) throw new Error("not the page");
    if (getSelection().isCollapsed) document.getElementById("status").replaceWith(main);
    stale.hidden = true;
  } catch {
    stale.hidden = false;
  }
  setTimeout(refresh, 1000);
}
setTimeout(refresh, 1000);
`;
