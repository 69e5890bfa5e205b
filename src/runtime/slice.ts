/** How many milliseconds a flow may have in a turn that `rivals` flows share, itself among them. */
import { hasCheapTurns } from "./event-loop.js";
import { isFake, isSinonFake } from "./fakes.js";
import { type Flow, TENURE } from "./flow.js";
import { isLoaded, SHORT_SLICE } from "./pace.js";

/**
 * Sinon's clock, which vitest and jest use, takes a turn of the event loop to mean that all is idle.
 * With the usual slice one slow moment would let it jump past a goroutine, and make a test flaky.
 */
const FAKED_SLICE = 250;

let timeSlice: number | undefined;
let inFlightAt = -Infinity;

/** Fresh work has gone back to waiting, as a request does between its steps. */
export function noteInFlight(now: number): void {
  inFlightAt = now;
}

export function setTimeSlice(ms: number): void {
  timeSlice = ms;
}

/** The length of a slice, unless the thread is loaded and may have short ones. */
export function longSlice(now: number): number | undefined {
  if (isSinonFake(setTimeout)) return Math.max(timeSlice ?? 0, FAKED_SLICE);
  return (
    timeSlice ?? (isLoaded(now) && hasCheapTurns() && !isFake(setTimeout) ? undefined : TENURE)
  );
}

/** For a new flow, which runs inside the callback that brought it. */
export function firstSlice(now: number, rivals: number): number {
  const long = rivals > 1 ? timeSlice : longSlice(now);
  return long ? long / rivals : SHORT_SLICE;
}

/** For a flow that has waited for its turn. If it is not above 0, the flow sits this one out. */
export function nextSlice(flow: Flow, now: number, rivals: number): number {
  const long = longSlice(now);
  if (long) return long / rivals;
  // A request waits out a slice at each of its steps, so they are shorter while one is in flight.
  const slice = now - inFlightAt < 3 * SHORT_SLICE ? SHORT_SLICE / 5 : SHORT_SLICE;
  // Either queue gets at least a third of what the rest has taken, beyond an ordinary turn.
  const share = Math.min((now - flow.readAt - 2 * SHORT_SLICE) / 3, TENURE);
  // A whole slice each, so the more requests are unfinished, the less time goes to accepting others.
  if (!flow.old) return Math.max(slice, share / rivals);
  const part = Math.max(slice / rivals, share);
  // Old work pays for an overshoot with up to 20 turns, while others can use them.
  return part - (rivals > 1 ? Math.min(Math.max(flow.used - flow.limit, 0), 20 * part) : 0);
}
