/** Tells the steps of a failing run that matter. */
import { title } from "../debug/format.js";
import { codeAt, framesOf, linesOf, placeOf } from "./places.js";
import type { Shrunk } from "./shrink.js";
import type { Step, Strand } from "./steps.js";

/** Each takes two lines. */
const MAX_STEPS = 6;
const MAX_FRAMES = 3;

/** The innermost frame may be a mock's or a helper's, so its callers are named too, if they are news. */
function where({ stack }: Step, told?: Step): string {
  const frames = framesOf(stack);
  const [place, ...callers] = linesOf(frames).slice(0, MAX_FRAMES);
  if (place === undefined) return "a call of gopark's";
  const code = codeAt(frames[0] as string);
  const known = linesOf(framesOf(told?.stack)).slice(1);
  const sameFile = `${/([^(]*):\d+\)?$/.exec(place)?.[1]}:`;
  const via = callers
    .filter((caller) => !known.includes(caller))
    .map((caller) => `, from ${caller.replace(sameFile, "line ")}`);
  return `${code ? `\`${code}\` in ` : ""}${place}${via.join("")}`;
}

function tell(step: Step): string[] {
  if (step.isTimer) {
    return [`a timer fires${step.kind === "timer" ? "" : " early"}`, `set by ${where(step)}`];
  }
  const { sequel } = step;
  return [
    step.starts ? "starts" : `resumes at ${where(step)}`,
    // A sequel that was made before this step is an outer `await`, to which it has returned.
    sequel === undefined
      ? "and runs to its end"
      : `and ${sequel.madeIn === step.id ? "runs up to" : "returns to"} ${where(sequel, step.starts ? undefined : step)}`,
  ];
}

/** A goroutine's title, with a letter where several tasks run inside one. */
function namer(steps: readonly Step[]): (step: Step) => string {
  const actors = steps.filter(({ isTimer }) => !isTimer);
  return ({ goroutine, strand }) => {
    const strands = [
      ...new Set(actors.filter((step) => step.goroutine === goroutine).map((step) => step.strand)),
    ];
    if (strands.length === 1) return title(goroutine);
    const task = `task ${String.fromCharCode(65 + strands.indexOf(strand as Strand))}`;
    return goroutine.id === 1 ? task : `${title(goroutine)}, ${task},`;
  };
}

/** The race, then the departures, then what led up to the race and what came of it. */
function stepsThatMatter({ trial, race, departures }: Shrunk): Step[] {
  const byId = new Map(trial.offered.map((step) => [step.id, step]));
  const [first, second] = race ? [byId.get(race.first), byId.get(race.second)] : [];
  const before = second && trial.taken.find(({ sequel }) => sequel === second);
  const departed = departures.flat().map((id) => byId.get(id));
  const all = [first, second, ...departed, before, first?.sequel];
  const taken = all.filter((step) => step !== undefined && step.takenAt < Infinity) as Step[];
  return [...new Set(taken)].slice(0, MAX_STEPS);
}

/**
 * Where no order passes, so that none can be blamed: two steps from each line on which tasks meet.
 * Rare lines go first, or a busy loop would crowd them out.
 */
function telltales(taken: readonly Step[]): Step[] {
  const byPlace = new Map<string, Map<unknown, Step>>();
  const counts = new Map<unknown, number>();
  for (const step of taken) {
    if (step.isTimer || step.starts) continue;
    const place = placeOf(step.stack);
    const byStrand = byPlace.get(place) ?? new Map<unknown, Step>();
    byPlace.set(place, byStrand.set(step.strand, step));
    counts.set(byStrand, (counts.get(byStrand) ?? 0) + 1);
  }
  const places = [...byPlace.values()];
  const shared = places.filter(({ size }) => size > 1);
  return (shared.length > 0 ? shared : places.reverse())
    .sort((a, b) => (counts.get(a) as number) - (counts.get(b) as number))
    .flatMap((byStrand) => [...byStrand.values()].slice(0, 2))
    .slice(0, MAX_STEPS);
}

export function story(shrunk: Shrunk): string[] {
  const { trial, race, canPass } = shrunk;
  const telling = stepsThatMatter(shrunk);
  const steps = (telling.length > 0 ? telling : telltales(trial.taken)).sort(
    (a, b) => a.takenAt - b.takenAt,
  );
  const nameOf = namer(steps);
  const lines = steps.flatMap((step, index) => {
    const [opening, rest] = tell(step);
    return [`  ${index + 1}. ${step.isTimer ? "" : `${nameOf(step)} `}${opening}`, `     ${rest}`];
  });
  const count = trial.taken.length;
  if (steps.length > 0) {
    const which = telling.length > 0 ? "these matter" : "these may help";
    lines.unshift(`Of ${count} steps, ${which}:`);
  }
  const [first, second] = [race?.first, race?.second].map(
    (id) => steps.findIndex((step) => step.id === id) + 1,
  );
  if (first && second)
    lines.push(
      `The race: step ${first} came before step ${second}. The other way round, the test can pass.`,
    );
  if (!canPass)
    lines.push(
      "It failed in every order tried with this seed's random numbers and select choices.",
    );
  return lines;
}
