/**
 * The P of this thread. See docs/internals.md for the terms.
 *
 * - A scheduling point spends one unit of credit and goes on at once (`runnext`), or else joins
 *   the run queue.
 * - Only `dispatch` grants credit. It is a microtask, so it reads the clock after those who
 *   spent the last grant have had their turn.
 * - A slice opens at the first scheduling point, and closes when the event loop next gets a turn.
 */
import { checkOptions, checkPositive } from "./arguments.js";
import { afterTurn, hasRealImmediate, realNow } from "./event-loop.js";
import { type Hook, hook, setHook } from "./hook.js";
import { type Runnable, RunQueue } from "./run-queue.js";

/** Scheduling points between clock readings. More would save little and overshoot the slice. */
const MAX_BATCH = 32;
/** Asking for more with this much left spares a short pipeline the trip through the run queue. */
const LOW_CREDIT = 2;
/** A batch that takes longer than this many milliseconds had goroutines that run long. */
const LONG_BATCH = 1;
/** After a long batch, the clock is read at every one of this many scheduling points. */
const PROBATION = 256;
/**
 * A batch grows by one for every four quick scheduling points. Doubling would overshoot, because a
 * goroutine's work may come several microtasks after it is resumed.
 */
const TRUST_SHIFT = 2;
/** The most that the first batch takes from a new backlog. */
const FIRST_SERVED = 2;
/**
 * Sinon's clock, which vitest and jest use, takes a turn of the event loop to mean that all is idle.
 * With the usual slice one slow moment would let it jump past a goroutine, and make a test flaky.
 */
const FAKED_SLICE = 250;

export const settled: Promise<void> = /* @__PURE__ */ Promise.resolve();
const queue = /* @__PURE__ */ new RunQueue();

let timeSlice = 10;
let sliceLength = timeSlice;
let credit = 0;
/** Credit granted plus goroutines resumed in this batch. */
let batchSize = 0;
/** Scheduling points since the slice opened or the probation ended. */
let quickStreak = 0;
/** Goroutines resumed since the run queue was last empty. */
let backlogServed = 0;
let dispatchPending = false;
let sliceOpen = false;
/** False for a slice that follows a turn, until it has run someone: even a tiny one makes progress. */
let sliceUsed = true;
let preempted = false;
/** Whether the turn that will close this slice is sure to come after timers and I/O. */
let fullTurnAhead = false;
/** In an object, since V8 boxes a fraction anew each time it is stored in a variable. */
const times = { sliceStart: 0.5, batchStart: 0.5 };
let switches = 0;
let preemptions = 0;

/** True if the caller may settle its promise at once. */
export function spendCredit(): boolean {
  if (credit === 0) return false;
  if (--credit === LOW_CREDIT) requestDispatch();
  return true;
}

/** Queues a goroutine that was woken or spawned. */
export function schedule(runnable: Runnable): void {
  if (hook?.schedule(runnable)) return;
  queue.put(runnable);
  requestDispatch();
}

/** Queues a goroutine that yields, behind everything else. */
export function scheduleLast(runnable: Runnable): void {
  if (hook?.schedule(runnable)) return;
  queue.global.push(runnable);
  requestDispatch();
}

/** Queues the running goroutine, which is out of credit, and preempts it if the slice is spent. */
export function scheduleRunning(runnable: Runnable): void {
  // After a preemption the caller is a fresh I/O or timer callback, which did not spend the slice.
  // A full batch means quick goroutines, for which the reading in `dispatch` is soon enough.
  if (!preempted && batchSize < MAX_BATCH && sliceSpent()) scheduleLast(runnable);
  else schedule(runnable);
}

/**
 * True once the time slice is spent. In a CPU loop, write `if (shouldYield()) await gosched()`.
 */
export function shouldYield(): boolean {
  return hook?.shouldYield() ?? sliceSpent();
}

function sliceSpent(): boolean {
  if (sliceOpen) return realNow() - times.sliceStart >= sliceLength;
  openSlice();
  return false;
}

/** A real-time reading that is at most one batch old, and free while goroutines run short. */
export function recentNow(): number {
  return credit > 0 ? times.batchStart : realNow();
}

function requestDispatch(): void {
  if (dispatchPending || preempted) return;
  if (!sliceOpen) openSlice();
  dispatchPending = true;
  settled.then(dispatch);
}

function dispatch(): void {
  dispatchPending = false;
  const now = realNow();
  endBatch();
  if (now - times.batchStart > LONG_BATCH) quickStreak = -PROBATION;
  times.batchStart = now;
  if (sliceUsed && now - times.sliceStart >= sliceLength) {
    preempted = true;
    preemptions++;
    hook?.preempt();
    return;
  }

  sliceUsed = true;
  batchSize = Math.min(MAX_BATCH, Math.max(1, quickStreak >> TRUST_SHIFT));
  // A new backlog is of unknown weight, however quick the goroutines before it were.
  const resumed = Math.min(
    queue.length,
    (batchSize + 1) >> 1,
    FIRST_SERVED + (backlogServed >> TRUST_SHIFT),
  );
  if (hook) batchSize = resumed;
  credit = batchSize - resumed;
  for (let i = 0; i < resumed; i++) queue.take().resume();

  if (queue.length === 0) {
    backlogServed = 0;
  } else {
    backlogServed += resumed;
    requestDispatch();
  }
}

function endBatch(): void {
  const used = batchSize - credit;
  switches += used;
  quickStreak += used;
  batchSize = credit = 0;
}

function openSlice(): void {
  sliceOpen = true;
  sliceLength = "clock" in setTimeout ? Math.max(timeSlice, FAKED_SLICE) : timeSlice;
  times.sliceStart = times.batchStart = realNow();
  afterTurn(closeSlice);
}

function closeSlice(): void {
  // An immediate posted from a timer or from I/O runs before the loop gets back to either.
  if (preempted && !fullTurnAhead && hasRealImmediate()) {
    fullTurnAhead = true;
    afterTurn(closeSlice);
    return;
  }
  endBatch();
  quickStreak = Math.min(quickStreak, 0);
  fullTurnAhead = preempted;
  sliceUsed = !preempted;
  sliceOpen = preempted = false;
  if (queue.length > 0) requestDispatch();
}

/** Settings for {@link configure}. */
export interface SchedulerOptions {
  /** Milliseconds that goroutines may run before the event loop gets a turn. 10 by default. */
  timeSlice?: number | undefined;
}

/** Changes the scheduler's settings for this thread. */
export function configure(options: SchedulerOptions): void {
  checkOptions(options, ["timeSlice"]);
  const { timeSlice: next = timeSlice } = options;
  checkPositive("timeSlice", next);
  timeSlice = sliceLength = next;
}

export function attachHook(next: Hook | undefined): void {
  endBatch();
  setHook(next);
}

export function schedulerCounts(): Record<
  "localQueue" | "globalQueue" | "switches" | "preemptions",
  number
> {
  return {
    localQueue: queue.local.length,
    globalQueue: queue.global.length,
    switches: switches + batchSize - credit,
    preemptions,
  };
}
