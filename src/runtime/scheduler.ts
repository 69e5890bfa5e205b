/**
 * The P of this thread. See docs/internals.md for the terms.
 *
 * - A scheduling point spends one unit of credit and goes on at once (`runnext`), or else joins
 *   the current flow.
 * - Only a batch grants credit. The next is posted as a microtask, so it reads the clock after
 *   those who spent the last grant have had their turn.
 * - A stint lasts until the microtask queue is empty. Outside one, the current flow is `arrivals`.
 * - A slice is the stints between two turns of the event loop.
 */
import { checkOptions, checkPositive } from "./arguments.js";
import { afterMicrotasks, afterTurn, hasCheapTurns, realNow } from "./event-loop.js";
import { isFake, isSinonFake } from "./fakes.js";
import { type Hook, hook, setHook } from "./hook.js";
import { BATCH_TIME, MAX_BATCH, PATIENCE, Pace, SHORT_SLICE } from "./pace.js";
import { type Runnable, RunQueue, TENURE } from "./run-queue.js";

/** Asking for more with this much left spares a short pipeline the trip through the run queue. */
const LOW_CREDIT = 2;
/** Steps after which the accounts are done even if the clock stands still. */
const MAX_UNCOUNTED = 512;
/** Milliseconds charged for a step where the clock is coarse, or stands still as in workerd. */
const LEAST_STEP = 2e-5;
/**
 * Sinon's clock, which vitest and jest use, takes a turn of the event loop to mean that all is idle.
 * With the usual slice one slow moment would let it jump past a goroutine, and make a test flaky.
 */
const FAKED_SLICE = 250;

export const settled: Promise<void> = /* @__PURE__ */ Promise.resolve();
const queue = /* @__PURE__ */ new RunQueue();
const pace = /* @__PURE__ */ new Pace();

/** What the user has set, if anything. */
let timeSlice: number | undefined;
/** An `exclusive` slice, under load, serves one flow and leaves the others to later turns. */
let slice: "closed" | "shared" | "exclusive" = "closed";
/**
 * Milliseconds `left` in the slice, and the time until which the accounts can wait. In an object,
 * since V8 boxes a fraction anew each time it is stored in a variable.
 */
const budget = { left: 0, quickUntil: 0 };
let inStint = false;
let dispatchPending = false;
/** What `shouldYield` last said in this batch. */
let toldToYield: boolean | undefined;
let credit = 0;
/** Credit granted plus goroutines resumed, since the accounts were last done. */
let granted = 0;
/** `queued` is how many goroutines were left waiting at the last reading of the clock. */
const counts = { turns: 0, switches: 0, preemptions: 0, queued: 0, runQueueWaitMs: 0 };

/** True if the caller may settle its promise at once. */
export function spendCredit(): boolean {
  if (credit === 0) return false;
  if (--credit === LOW_CREDIT) requestDispatch();
  return true;
}

/** Queues a goroutine that was woken or spawned, or is out of credit. */
export function schedule(runnable: Runnable): void {
  if (hook?.schedule(runnable)) return;
  queue.current.heir.runnables.push(runnable);
  requestDispatch();
}

/** Queues a goroutine that yields: behind everything else, unless it only heeds `shouldYield`. */
export function scheduleYielding(runnable: Runnable): void {
  if (hook?.schedule(runnable)) return;
  const { current, global, hogs } = queue;
  (toldToYield ? (current.old ? hogs : current) : global).runnables.push(runnable);
  toldToYield &&= false;
  requestDispatch();
}

/**
 * True once the time slice is spent. In a CPU loop, write `if (shouldYield()) await gosched()`.
 */
export function shouldYield(): boolean {
  toldToYield = hook?.shouldYield() ?? sliceSpent();
  return toldToYield;
}

/** A number that changes at the next turn of the event loop. */
export function currentTurn(): number {
  if (!inStint) requestDispatch();
  return counts.turns;
}

function sliceSpent(): boolean {
  if (!inStint) requestDispatch();
  return realNow() - pace.readAt >= allowance();
}

/** Milliseconds left to the current flow. What I/O brings does not wait for the next slice. */
function allowance(): number {
  const { current, arrivals } = queue;
  return current === arrivals ? Math.max(budget.left, SHORT_SLICE - current.used) : budget.left;
}

function requestDispatch(): void {
  if (dispatchPending) return;
  dispatchPending = true;
  if (inStint) {
    settled.then(dispatch);
    return;
  }
  inStint = true;
  queue.chargeOutside(readClock());
  if (slice === "closed") openSlice();
  settled.then(beginStint);
}

function beginStint(): void {
  afterMicrotasks(endStint);
  dispatch();
}

function dispatch(): void {
  dispatchPending = false;
  // While steps are quick, a look at the clock is enough, and the accounts can wait.
  const wanted = credit <= LOW_CREDIT || queue.current.length > 0;
  if (wanted && granted < MAX_UNCOUNTED && realNow() < budget.quickUntil) {
    grant(MAX_BATCH);
    return;
  }
  if (granted > 0 && waitsForEachStint()) return;
  endBatch();
  if (mayChangeFlow()) queue.pick();
  if (allowance() > 0) runBatch();
  else if (!hasCheapTurns()) endStint();
}

function mayChangeFlow(): boolean {
  return slice === "shared" && budget.left > 0;
}

/** Old work can wait until each step has truly ended. Fresh work must stay ahead of `nextTick`. */
function waitsForEachStint(): boolean {
  return pace.expectsLateWork && slice === "exclusive" && queue.current.old;
}

function runBatch(): void {
  const { current } = queue;
  const size = pace.wary ? 1 : current.batch;
  const contested = mayChangeFlow() && queue.length > current.length;
  if (size === MAX_BATCH && !contested)
    budget.quickUntil = pace.readAt + Math.min(allowance(), BATCH_TIME);
  grant(size);
  counts.queued = queue.length;
}

function grant(size: number): void {
  const flow = queue.current;
  // Fresh work is of unknown weight, and may not get to its work for many microtasks.
  const resumed = Math.min(flow.length, flow.old ? (size + 1) >> 1 : 1);
  for (let i = 0; i < resumed; i++) flow.runnables.shift().resume();
  const rest = hook === undefined ? size - resumed : 0;
  granted += resumed + rest - credit;
  credit = rest;
  // A hog may be busy for the whole slice without a scheduling point, and must be charged for it.
  if (flow === queue.hogs) return;
  if (flow.length === 0 && !(mayChangeFlow() && queue.length > 0)) return;
  const late = pace.expectsLateWork && flow.length > LOW_CREDIT && !waitsForEachStint();
  if (late) dispatchAfter(PATIENCE);
  else requestDispatch();
}

function dispatchAfter(microtasks: number): void {
  let left = microtasks;
  const wait = (): unknown => settled.then(--left > 0 ? wait : dispatch);
  dispatchPending = true;
  wait();
}

function readClock(): number {
  const ms = pace.read(realNow());
  counts.runQueueWaitMs += ms * counts.queued;
  counts.queued = queue.length;
  return ms;
}

function endBatch(): number {
  const flow = queue.current;
  const steps = granted - credit;
  const ms = Math.max(readClock(), steps * LEAST_STEP);
  counts.switches += steps;
  granted = credit = budget.quickUntil = 0;
  budget.left -= ms;
  if (steps > 0) flow.batch = pace.nextBatch(flow.batch, steps, ms);
  queue.charge(steps, ms);
  pace.learn(steps, ms);
  pace.addLoad(ms, flow.used, toldToYield !== undefined);
  toldToYield = undefined;
  return ms;
}

function endStint(): void {
  if (!inStint) return;
  pace.overran(endBatch());
  inStint = false;
  if (queue.current.length > 0 && allowance() > 0) {
    requestDispatch();
    return;
  }
  queue.endStint();
  // Again, since workerd drops what a request has posted once that request is over.
  if (queue.length > 0 && !hasCheapTurns()) closeSliceAfterTurn();
}

function openSlice(): void {
  slice = pace.loaded && hasCheapTurns() && !isFake(setTimeout) ? "exclusive" : "shared";
  const length =
    timeSlice ?? (slice === "exclusive" ? Math.max(pace.shortSlice, queue.owed) : TENURE);
  budget.left = isSinonFake(setTimeout) ? Math.max(length, FAKED_SLICE) : length;
  closeSliceAfterTurn();
}

function closeSliceAfterTurn(): void {
  const turn = counts.turns;
  afterTurn(() => {
    if (turn === counts.turns) closeSlice();
  });
}

function closeSlice(): void {
  endStint();
  counts.turns++;
  slice = "closed";
  pace.turned(queue.arrivals.used > 0 && queue.arrivals.length === 0);
  queue.beginTurn();
  if (queue.length === 0) return;
  counts.preemptions++;
  hook?.preempt();
  queue.pick();
  requestDispatch();
  // Unfinished requests pile up when they come faster than they end, so they get more of each turn.
  const extraSlices = Math.min((queue.unfinished.length >> 3) ** 2, TENURE / SHORT_SLICE);
  for (let i = 0; i < extraSlices; i++) afterTurn(serveAnotherFlow);
}

function serveAnotherFlow(): void {
  if (slice !== "exclusive" || timeSlice !== undefined || inStint || queue.length === 0) return;
  budget.left = SHORT_SLICE;
  queue.beginTurn();
  queue.pick();
  requestDispatch();
}

/** Settings for {@link configure}. */
export interface SchedulerOptions {
  /**
   * Milliseconds that goroutines may run before the event loop gets a turn. By default it is 10 on
   * a quiet thread, and on Node 0.1 under sustained load.
   */
  timeSlice?: number | undefined;
}

/** Changes the scheduler's settings for this thread. */
export function configure(options: SchedulerOptions): void {
  checkOptions(options, ["timeSlice"]);
  if (options.timeSlice === undefined) return;
  checkPositive("timeSlice", options.timeSlice);
  budget.left = timeSlice = options.timeSlice;
}

export function attachHook(next: Hook | undefined): void {
  granted -= credit;
  credit = 0;
  setHook(next);
}

export function schedulerCounts(): Record<
  "localQueue" | "globalQueue" | "switches" | "preemptions" | "runQueueWaitMs",
  number
> {
  return {
    localQueue: queue.localLength,
    globalQueue: queue.length - queue.localLength,
    switches: counts.switches + granted - credit,
    preemptions: counts.preemptions,
    runQueueWaitMs: counts.runQueueWaitMs,
  };
}
