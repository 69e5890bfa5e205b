import { checkFunction, isThenable } from "./arguments.js";
import { isCancellation } from "./errors.js";
import { hook } from "./hook.js";
import { schedule } from "./scheduler.js";
import { refuse, Wait } from "./wait.js";

/** Told when a goroutine ends, before its promise settles. Neither function may throw. */
export interface Supervisor {
  returned(value: unknown): void;
  threw(error: unknown): void;
}

let live = 0;

export function liveGoroutines(): number {
  return live;
}

export function ignore(): void {}

/** Marks `result` as handled if `error` is a normal way for a goroutine to end. */
function excuseCancellation(result: Promise<unknown>, error: unknown): void {
  if (isCancellation(error)) result.catch(ignore);
}

/** The result of a task that could not be started, with the same excuse for a cancellation. */
export function refuseTask(error: unknown): Promise<never> {
  const result = refuse(error);
  excuseCancellation(result, error);
  return result;
}

class Goroutine {
  readonly result: Promise<unknown>;

  constructor(
    start: Wait,
    private body: (() => unknown) | undefined,
    private readonly supervisor: Supervisor | undefined,
  ) {
    // `then` runs `body` in the async context of this call, whoever resumes `start`.
    this.result = start.promise.then(this.run.bind(this), this.abandon.bind(this));
  }

  private run(): unknown {
    const body = this.body as () => unknown;
    this.body = undefined;
    let value: unknown;
    try {
      value = body();
      if (isThenable(value)) {
        const pending = Promise.resolve(value);
        pending.then(this.returned.bind(this), this.threw.bind(this));
        return pending;
      }
    } catch (error) {
      this.threw(error);
      throw error;
    }
    this.returned(value);
    return value;
  }

  private abandon(error: unknown): never {
    excuseCancellation(this.result, error);
    throw error;
  }

  private returned(value: unknown): void {
    live--;
    this.supervisor?.returned(value);
  }

  private threw(error: unknown): void {
    live--;
    this.supervisor?.threw(error);
    excuseCancellation(this.result, error);
  }
}

/**
 * Prepares a goroutine that runs `body` once `start` is passed to {@link launch}. If `start` fails
 * instead, so does the result. `fn` is the user's function, which names the goroutine in dumps.
 */
export function spawn<R>(
  start: Wait,
  fn: { name: string },
  body: () => R,
  supervisor?: Supervisor,
): Promise<Awaited<R>> {
  const run = hook === undefined ? body : hook.spawn(start, fn, body);
  return new Goroutine(start, run, supervisor).result as Promise<Awaited<R>>;
}

/** Counts a prepared goroutine as live. The caller must then queue `start`. */
export function enlist(start: Wait): Wait {
  live++;
  return start.decide(undefined);
}

/** Spends no credit: nothing is known about how long a new goroutine runs. */
export function launch(start: Wait): void {
  schedule(enlist(start));
}

/** {@link go}, for a caller that has checked `fn` and wants to hear when it ends. */
export function goSupervised<A extends unknown[], R>(
  fn: (...args: A) => R,
  args: A,
  supervisor: Supervisor | undefined,
): Promise<Awaited<R>> {
  const start = new Wait();
  const result = spawn(start, fn, args.length === 0 ? fn : () => fn(...args), supervisor);
  launch(start);
  return result;
}

/**
 * Starts `fn(...args)` as a goroutine: later, and in no promised order.
 *
 * A failure that nobody handles is one unhandled rejection, as a panic ends a Go program. Ending on
 * a context's error, an `AbortError`, or an error caused by one is normal: the promise still
 * rejects, but is never reported as unhandled.
 */
export function go<A extends unknown[], R>(fn: (...args: A) => R, ...args: A): Promise<Awaited<R>> {
  try {
    checkFunction("fn", fn);
  } catch (error) {
    return refuse(error);
  }
  return goSupervised(fn, args, undefined);
}
