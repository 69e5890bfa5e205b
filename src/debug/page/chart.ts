/** What a number's last minute looks like, and whether that amounts to growth. */
import { type Html, html } from "./html.js";
import { HISTORY_MS, type History } from "./status.js";

const [WIDTH, HEIGHT] = [150, 32];
/** Growth is judged over this much of the past, so that a queue which has levelled off is steady. */
const TREND_MS = 15_000;
const MIN_SAMPLES = 6;
/** Growth that has slowed to this share of its pace is only the noise of a full queue. */
const LEVELLED_OFF = 0.25;

/** From zero to the highest value, with the present at the right. */
export function chart(history: History): Html {
  const top = Math.max(1, ...history.map(([, value]) => value));
  const x = (msAgo: number): string => (WIDTH * Math.max(0, 1 - msAgo / HISTORY_MS)).toFixed(1);
  const y = (value: number): string => (HEIGHT * (1 - value / top)).toFixed(1);
  const points = history.map(([msAgo, value]) => `${x(msAgo)},${y(value)}`).join(" ");
  const base = `${WIDTH},${HEIGHT} ${x(history[0]?.[0] ?? 0)},${HEIGHT}`;
  return html`<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img"><title>The last minute; at most ${top}</title>
    <line x2="${WIDTH}" y1="${HEIGHT}" y2="${HEIGHT}"/>
    <polygon points="${points} ${base}"/><polyline points="${points}"/></svg>`;
}

/**
 * The change in a second. It is 0 unless each third of the recent past has moved on from the one
 * before, and the last lies wholly beyond the first, which noise seldom does. It is
 * `undefined` until there are enough samples.
 */
export function trendOf(history: History): number | undefined {
  const recent = history.filter(([msAgo]) => msAgo <= TREND_MS);
  const [first, last] = [recent[0], recent.at(-1)];
  if (first === undefined || last === undefined || recent.length < MIN_SAMPLES) return undefined;
  const sign = Math.sign(last[1] - first[1]);
  const values = recent.map(([, value]) => sign * value);
  const third = Math.floor(values.length / 3);
  const [early, middle, late] = [
    values.slice(0, third),
    values.slice(third, -third),
    values.slice(-third),
  ];
  const beyond = (a: number[], b: number[]): boolean => Math.min(...a) > Math.max(...b);
  const mean = (a: number[]): number => a.reduce((sum, value) => sum + value) / a.length;
  const [rise, laterRise] = [mean(middle) - mean(early), mean(late) - mean(middle)];
  const steady = !beyond(late, early) || rise <= 0 || laterRise < rise * LEVELLED_OFF;
  return steady ? 0 : ((last[1] - first[1]) * 1000) / first[0];
}
