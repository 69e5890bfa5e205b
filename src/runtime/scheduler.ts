/**
 * The P of this thread. See docs/internals.md for the terms.
 *
 * - A scheduling point spends one unit of credit and goes on at once (`runnext`), or else joins
 *   the current flow.
 * - Only `dispatch` grants credit. It is a microtask, so it reads the clock after those who spent
 *   the last grant have had their turn.
 * - A stint serves one flow, until the microtask queue is empty.
 * - Each turn of the event loop has one slice for the local queue and one for the global. The flows
 *   of a queue take it in turn.
 * - While any flow waits, a turn has been posted.
 */
import { checkOptions, checkPositive } from "./arguments.js";
import { afterMicrotasks, afterTurn, hasCheapTurns, realNow } from "./event-loop.js";
import { Flow, type Runnable, TENURE } from "./flow.js";
import { type Hook, hook, setHook } from "./hook.js";
import { lateSteps, learn, overran, PATIENCE, wariness } from "./pace.js";
import {
  firstSlice,
  longSlice,
  nextSlice,
  noteArrival,
  noteInFlight,
  setTimeSlice,
  whoseTurn,
} from "./slice.js";

/** Asking for more with this much left spares a short pipeline the trip through the run queue. */
const LOW_CREDIT = 2;

export const settled: Promise<void> = /* @__PURE__ */ Promise.resolve();

export const global = /* @__PURE__ */ new Flow(0);
/** Old goroutines that fill each slice they get. Among the others they would leave those one step a slice. */
const hogs = /* @__PURE__ */ new Flow(0, global);
/** The flows that the event loop is to come back to. */
const waiting = /* @__PURE__ */ new Set<Flow>();

/** The flow for what I/O and timers start or wake in this turn. */
export let arrivals: Flow | undefined;
/** Whether the arrivals are this turn's second flow. */
let split = false;
/** Set during a stint. */
export let current: Flow | undefined;
let dispatchPending = false;
/** What `shouldYield` last said in this batch. */
let toldToYield: boolean | undefined;
let credit = 0;
/** Credit granted plus goroutines resumed in this batch. */
let granted = 0;

// Counts that the scheduler keeps for others.
let turns = 0;
let switches = 0;
let preemptions = 0;
let runQueueWaitMs = 0;
/** How many goroutines this batch left waiting. */
let queued = 0;

/** True if the caller may settle its promise at once. */
export function spendCredit(): boolean {
  if (credit === 0) return false;
  if (--credit === LOW_CREDIT) requestDispatch();
  return true;
}

/** Queues a goroutine that was woken or spawned, or is out of credit. */
export function schedule(runnable: Runnable): void {
  if (hook?.schedule(runnable)) return;
  currentFlow().heir.queue.push(runnable);
  requestDispatch();
}

export function currentFlow(): Flow {
  return current ?? arrive();
}

/** Has what `serve` wakes or starts go on in `home`. */
export function serveIn(home: Flow, serve: () => void): void {
  const flow = current;
  const left = credit;
  current = home;
  credit = 0;
  try {
    serve();
  } finally {
    current = flow;
    credit = left;
    awaitTurn(home);
    // No stint is to end, which would see to what has yielded.
    if (!flow && global.queue.length > 0 && !waiting.has(global)) awaitTurn(global);
  }
}

/** Queues a goroutine behind everything else. One that only heeds `shouldYield` keeps its place. */
export function scheduleYielding(runnable: Runnable): void {
  if (hook?.schedule(runnable)) return;
  const flow = currentFlow();
  (toldToYield ? (flow.old ? hogs : flow) : global).queue.push(runnable);
  toldToYield &&= false;
  requestDispatch();
}

/**
 * True once the time slice is spent. In a CPU loop, write `if (shouldYield()) await gosched()`.
 */
export function shouldYield(): boolean {
  toldToYield = hook?.shouldYield() ?? sliceSpent(currentFlow());
  return toldToYield;
}

function sliceSpent(flow: Flow): boolean {
  return realNow() - flow.readAt >= flow.until - flow.used;
}

/** A number that changes at the next turn of the event loop. */
export function currentTurn(): number {
  currentFlow();
  return turns;
}

/** Begins a stint for what a callback of the event loop has brought. */
function arrive(): Flow {
  const now = realNow();
  if (!arrivals) noteArrival(now);
  // A request must not queue behind a burst. But only once a turn, or a crowd would be many flows.
  if (!arrivals || (arrivals.spent && !split)) {
    split = !!arrivals;
    arrivals = new Flow(TENURE);
    awaitTurn(arrivals, now);
    arrivals.until = firstSlice(now, waiting.size);
  } else if (arrivals.spent) {
    // Requests that must share a flow do not share one tenure.
    arrivals.tenure += TENURE;
  }
  arrivals.readAt = now;
  beginStint(arrivals);
  requestDispatch();
  return arrivals;
}

function awaitTurn(flow: Flow, now = realNow()): void {
  // Each time, since a post can be lost: workerd drops those of a request that is over.
  postTurn();
  if (!waiting.has(flow)) flow.readAt = now;
  waiting.add(flow);
}

function postTurn(): void {
  const posted = turns;
  afterTurn(() => {
    if (posted !== turns) return;
    turns++;
    arrivals = undefined;
    serveNext(Infinity);
    if (waiting.size > 0) postTurn();
  });
}

/** @param left What the last flow has left of the local queue's slice. */
function serveNext(left: number): void {
  const now = realNow();
  const flow = whoseTurn(waiting, now, left);
  if (!flow) return;
  preemptions++;
  runQueueWaitMs += (now - flow.readAt) * flow.queue.length;
  hook?.preempt();
  flow.until = flow.used + nextSlice(flow, now, waiting.size, left);
  flow.readAt = now;
  waiting.delete(flow);
  beginStint(flow);
  runBatch(flow);
}

function beginStint(flow: Flow): void {
  current = flow;
  settled.then(() => afterMicrotasks(onQuiet));
}

function onQuiet(): void {
  const flow = current;
  if (!flow) return;
  overran(flow, endBatch(flow));
  if (flow.queue.length > 0 && !flow.spent) {
    beginStint(flow);
    requestDispatch();
  } else {
    endStint(flow);
  }
}

function requestDispatch(): void {
  if (dispatchPending) return;
  dispatchPending = true;
  settled.then(dispatch);
}

function dispatchPatiently(): void {
  let left = PATIENCE;
  const wait = (): unknown => settled.then(--left > 0 ? wait : dispatch);
  dispatchPending = true;
  wait();
}

function dispatch(): void {
  dispatchPending = false;
  const flow = current;
  // A `nextTick` callback may have asked for this just before the stint ended.
  if (!flow || (granted > 0 && goesStepwise(flow))) return;
  const steps = granted - credit;
  const idle = flow.queue.length === 0;
  endBatch(flow);
  // 61 is Go's figure.
  if ((idle || switches % 61 < steps) && hasYielders(flow)) flow.takeOver(global);
  if ((flow.spent || (idle && global.queue.length > 0)) && !hasCheapTurns()) {
    endStint(flow);
  } else if (!flow.spent) {
    runBatch(flow);
  }
}

function runBatch(flow: Flow): void {
  const { queue } = flow;
  const size = wariness > 0 ? 1 : flow.batch;
  // Fresh work is of unknown weight, and may not get to its work for many microtasks.
  const resumed = Math.min(queue.length, flow.old ? (size + 1) >> 1 : 1);
  for (let i = 0; i < resumed; i++) queue.shift().resume();
  granted = hook === undefined ? size : resumed;
  credit = granted - resumed;
  queued = queue.length;
  // A hog fills the slice, maybe some microtasks from now, so the next waits for the stint to end.
  if (flow === hogs && hasCheapTurns()) return;
  if (lateSteps > 0 && queued > LOW_CREDIT && !goesStepwise(flow)) dispatchPatiently();
  else if (queued > 0 || hasYielders(flow)) requestDispatch();
}

/** Old work can wait until each step has truly ended. Fresh work must stay ahead of `nextTick`. */
function goesStepwise(flow: Flow): boolean {
  return lateSteps > 0 && flow.old && !longSlice(flow.readAt);
}

/** Whether the global queue holds only what has yielded in this stint, and so need not wait a turn. */
function hasYielders(flow: Flow): boolean {
  return global.queue.length > 0 && flow !== global && !waiting.has(global);
}

function endBatch(flow: Flow): number {
  const now = realNow();
  const steps = granted - credit;
  // No step is quicker than 20 ns, though the clock may be coarse, or stand still as in workerd.
  const ms = Math.max(now - flow.readAt, steps * 2e-5);
  flow.readAt = now;
  flow.used += ms;
  learn(flow, steps, ms, toldToYield !== undefined);
  switches += steps;
  runQueueWaitMs += ms * queued;
  granted = credit = queued = 0;
  toldToYield = undefined;
  return ms;
}

function endStint(flow: Flow): void {
  current = undefined;
  if (flow === arrivals && flow.queue.length === 0) noteInFlight(flow.readAt);
  if (flow.old && flow.heir !== global) global.takeOver(flow);
  for (const next of [flow, global, hogs]) if (next.queue.length > 0) awaitTurn(next, flow.readAt);
  if (flow !== arrivals && flow.heir !== global) serveNext(flow.until - flow.used);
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
  setTimeSlice(options.timeSlice);
  const flow = current ?? arrivals;
  if (flow) flow.until = flow.used + options.timeSlice;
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
  let localQueue = 0;
  for (const flow of new Set([...waiting, current])) {
    if (flow && flow.heir !== global) localQueue += flow.queue.length;
  }
  return {
    localQueue,
    globalQueue: global.queue.length + hogs.queue.length,
    switches: switches + granted - credit,
    preemptions,
    runQueueWaitMs,
  };
}
