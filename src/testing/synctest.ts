import { recorder, retainRecorder } from "../debug/recording.js";
import {
  badType,
  checkFunction,
  checkInteger,
  checkOptions,
  checkPositive,
  isThenable,
} from "../runtime/arguments.js";
import { currentClock } from "../runtime/clock.js";
import { Panic } from "../runtime/errors.js";
import { ignore } from "../runtime/failures.js";
import { isFake } from "../runtime/fakes.js";
import { refuse, Wait } from "../runtime/wait.js";
import { waitKind } from "../runtime/wait-queue.js";
import { Bubble } from "./bubble.js";
import { Cleanup } from "./cleanup.js";

const SETTLING = waitKind("settled");

/** Options for {@link synctest}. */
export interface SynctestOptions {
  /**
   * Fixes a random schedule, the choices of `select` and the values of `Math.random`; `explore`
   * gives the seed of a failure. Without one, goroutines run in the order in which they are woken.
   */
  seed?: number | undefined;
  /** How many milliseconds of virtual time may pass; a year by default. */
  timeLimit?: number | undefined;
}

let running = false;

/** Throws unless a test can be run with these arguments now. */
export function checkRunnable(fn: unknown, { seed, timeLimit }: SynctestOptions): void {
  checkFunction("fn", fn);
  if (seed !== undefined) checkInteger("seed", seed, 0);
  if (timeLimit !== undefined) checkPositive("timeLimit", timeLimit);
  if (running) {
    throw new Panic(
      "synctest is already running: calls cannot nest or overlap, since each replaces the global " +
        "clock. Await each one, and do not run such tests concurrently",
    );
  }
  if (Object.isFrozen(Date)) {
    throw new Panic("synctest must replace Date.now, and so cannot run with --frozen-intrinsics");
  }
  if (!currentClock().real || isFake(Date)) {
    throw new Panic("synctest brings its own clock: turn off the test runner's fake timers first");
  }
}

/**
 * Runs `fn` as a goroutine on a virtual clock, and gives its result. The clock drives sleeps,
 * deadlines, the global timers, `Date` and `performance.now`. It jumps to the next timer whenever
 * every goroutine is blocked and no real I/O that `fn` started is outstanding.
 *
 * It rejects with what `fn` throws, or with an error that nobody handles meanwhile, such as that of
 * an `ErrGroup` that nobody waits for; with a `DeadlockError`; with a `LeakError` if goroutines are still blocked or asleep once `fn` has
 * returned; or with a `TimeLimitError`. Calls must not nest or overlap.
 */
export async function synctest<R>(fn: () => R, options: SynctestOptions = {}): Promise<Awaited<R>> {
  checkOptions(options, ["seed", "timeLimit"]);
  checkRunnable(fn, options);
  const { seed, timeLimit } = options;
  const cleanup = new Cleanup();
  running = true;
  try {
    const [recorder, release] = retainRecorder();
    cleanup.defer(release);
    return (await new Bubble(recorder, seed, timeLimit, cleanup).run(fn)) as Awaited<R>;
  } finally {
    running = false;
    cleanup.run();
  }
}

/**
 * Waits until every other goroutine is blocked or has ended, and no I/O is outstanding. No virtual
 * time passes. Like Go's `synctest.Wait`, it panics outside {@link synctest}.
 */
export function settled(): Promise<void> {
  const bubble = recorder?.current().group.director;
  if (!(bubble instanceof Bubble)) return refuse(new Panic("settled called outside synctest"));
  return new Wait<void>().join(bubble.settling, undefined).park(SETTLING, undefined);
}

/**
 * Marks real work that {@link synctest} cannot see: until `promise` settles, the clock stands still
 * and there is no deadlock. It gives the same outcome, and outside `synctest` does nothing else.
 */
export async function external<T>(promise: PromiseLike<T>): Promise<T> {
  if (!isThenable(promise)) throw badType("promise", "a promise", promise);
  const work = Promise.resolve(promise);
  recorder?.external(work.then(ignore, ignore));
  return await work;
}
