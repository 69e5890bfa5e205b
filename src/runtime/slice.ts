/** Which flow runs in a turn of the event loop, and for how long. `rivals` counts it with the others that wait. */
import { hasCheapTurns } from "./event-loop.js";
import { isFake, isSinonFake } from "./fakes.js";
import { type Flow, TENURE } from "./flow.js";
import { isLoaded, MEMORY, SHORT_SLICE } from "./pace.js";

/**
 * Sinon's clock, which vitest and jest use, takes a turn of the event loop to mean that all is idle.
 * With the usual slice one slow moment would let it jump past a goroutine, and make a test flaky.
 */
const FAKED_SLICE = 250;

/** Milliseconds for which a request's next step is expected: a few round trips on loopback. */
const IN_FLIGHT = 0.3;

let timeSlice: number | undefined;
let inFlightUntil = 0;
/** Until then the thread may stand idle for the next step of a request. */
let awaitedUntil = 0;
/** Each such wait moves this ahead, and beyond `MEMORY` there are none. So vain ones cost 3% at most. */
let doubtUntil = 0;

/** Fresh work has gone back to waiting, as a request does between its steps. */
export function noteInFlight(now: number): void {
  inFlightUntil = now + IN_FLIGHT;
  if (doubtUntil > now + MEMORY) return;
  doubtUntil = Math.max(doubtUntil, now) + TENURE;
  awaitedUntil = inFlightUntil;
}

/** A new turn has brought fresh work. Waiting goes on while it pays at least every other time. */
export function noteArrival(now: number): void {
  if (now < awaitedUntil) doubtUntil -= 2 * TENURE;
}

/** Old work has kept a request from a lock or a slot, so resting that work would only slow requests. */
export function noteQueueing(now: number): void {
  doubtUntil = now + 2 * MEMORY;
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

/** For a flow that has waited for its turn. `left` is what others have left of the local queue's slice. */
export function nextSlice(flow: Flow, now: number, rivals: number, left: number): number {
  const long = longSlice(now);
  // A request waits out a slice at each of its steps, so they are shorter while one is in flight.
  const slice = long ?? (now < inFlightUntil ? SHORT_SLICE / 5 : SHORT_SLICE);
  const half = rivals > 1 ? slice / 2 : slice;
  if (long) return flow.old ? half : Math.min(half, left);
  // Either queue gets at least a third of what the rest has taken, beyond an ordinary turn.
  const share = (now - flow.readAt - 2 * SHORT_SLICE) / 3;
  // The more requests are unfinished, the less time goes to accepting others.
  const local = Math.min(slice * Math.max(1, (rivals / 8) ** 2), left);
  return Math.min(flow.old ? Math.max(half, share) : Math.max(local, share / rivals), TENURE);
}

/**
 * The first fresh flow while the local queue's slice lasts, and then an old one. A flow that has run
 * over its slice rests in proportion, for as long as a request can use the time.
 */
export function whoseTurn(waiting: Set<Flow>, now: number, left: number): Flow | undefined {
  const restedAt = (flow: Flow): number =>
    flow.readAt + Math.min((flow.used - flow.until) * (waiting.size + 1), 3 * TENURE);
  let fresh: Flow | undefined;
  let old: Flow | undefined;
  for (const flow of waiting) {
    if (flow.queue.length === 0) waiting.delete(flow);
    else if (!flow.old) fresh ??= flow;
    else if (!old || restedAt(flow) < restedAt(old)) old = flow;
  }
  // Otherwise a request would wait out a slow step at each of its own.
  const givesWay = now < awaitedUntil && !longSlice(now);
  if (fresh && left > 0 && !(givesWay && restedAt(fresh) > now)) return fresh;
  if (old && !((givesWay || fresh) && restedAt(old) > now)) return old;
  // So that the thread does not stand idle for good where the clock stands still.
  awaitedUntil -= 1e-4;
  return undefined;
}
