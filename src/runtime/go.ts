import { checkFunction, isThenable } from "./arguments.js";
import { isCancellation } from "./errors.js";
import { type Hook, hook } from "./hook.js";
import { schedule, settled } from "./scheduler.js";
import { refuse, Wait } from "./wait.js";

type Body = (argument?: unknown) => unknown;

let live = 0;

export function liveGoroutines(): number {
  return live;
}

export function ignore(): void {}

/** Marks `result` as handled if `error` is a normal way for a goroutine to end. */
export function excuseCancellation(result: Promise<unknown>, error: unknown): void {
  if (isCancellation(error)) result.catch(ignore);
}

/** The result of a task that could not be started, with the same excuse for a cancellation. */
export function refuseTask(error: unknown): Promise<never> {
  const result = refuse(error);
  excuseCancellation(result, error);
  return result;
}

/**
 * Hears when goroutines end, before anyone who awaits them goes on. Its handlers are shared, so a
 * parked goroutine keeps only one bound function alive, which holds it under 1 KB.
 */
export class Supervisor {
  readonly returned: (value: unknown) => void;
  /** Called on the goroutine's result. */
  readonly threw: (this: Promise<unknown>, error: unknown) => void;

  /** @param absorbs The outcome goes to the handlers alone, and the result says nothing of it. */
  constructor(
    onReturn: (value: unknown) => void,
    onThrow: (error: unknown) => void = onReturn,
    readonly absorbs = false,
  ) {
    this.returned = (value) => {
      live--;
      onReturn(value);
    };
    this.threw = function (error) {
      live--;
      excuseCancellation(this, error);
      onThrow(error);
    };
  }
}

const unsupervised = /* @__PURE__ */ new Supervisor(ignore);

/** A goroutine that has not begun. Queues hold many, so it is one object and one bound function. */
class Unstarted {
  readonly result: Promise<unknown>;

  constructor(
    start: Wait,
    private readonly supervisor: Supervisor,
    private readonly body: Body,
    private readonly argument: unknown,
  ) {
    const begin = this.begin.bind(this);
    // `then` runs its callback in the async context of this call, whoever resumes `start`.
    this.result = start.promise.then(begin, begin);
  }

  /** A start resolves to nothing, and never fails with nothing. */
  private begin(failure: unknown): unknown {
    if (failure === undefined)
      return supervise(this.body, this.argument, this.result, this.supervisor);
    // Only a cancellation withdraws a start, whatever reason it gives.
    this.result.catch(ignore);
    throw failure;
  }
}

/**
 * Prepares a goroutine that runs `body`, with `argument` if there is one, once `start` is passed to
 * {@link launch}. If `start` fails instead, so does the result. `fn` is the user's function, which
 * names the goroutine in dumps.
 */
export function spawn<R, A = undefined>(
  start: Wait,
  fn: { name: string },
  body: (argument: A) => R,
  supervisor = unsupervised,
  argument?: A,
): Promise<Awaited<R>> {
  const result =
    hook === undefined
      ? new Unstarted(start, supervisor, body as Body, argument).result
      : spawnHooked(hook, start, fn, body as Body, supervisor, argument);
  return result as Promise<Awaited<R>>;
}

function spawnHooked(
  attached: Hook,
  start: Wait,
  fn: { name: string },
  body: Body,
  supervisor: Supervisor,
  argument: unknown,
): Promise<unknown> {
  const prepare = (run: Body): Promise<unknown> =>
    new Unstarted(start, supervisor, run, undefined).result;
  return attached.spawn(start, fn, () => call(body, argument), prepare);
}

function call(body: Body, argument: unknown): unknown {
  return argument === undefined ? body() : body(argument);
}

function supervise(
  body: Body,
  argument: unknown,
  result: Promise<unknown>,
  supervisor: Supervisor,
): unknown {
  let value: unknown;
  try {
    value = call(body, argument);
    if (isThenable(value)) {
      const pending = Promise.resolve(value);
      pending.then(supervisor.returned, supervisor.threw.bind(result));
      return supervisor.absorbs ? undefined : pending;
    }
  } catch (error) {
    supervisor.threw.call(result, error);
    if (supervisor.absorbs) return undefined;
    throw error;
  }
  supervisor.returned(value);
  return value;
}

/** Runs `body` as a goroutine on the spot. The caller must have spent credit, so no hook is set. */
export function runNow(body: () => unknown): unknown {
  live++;
  return supervise(body, undefined, settled, unsupervised);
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

/** Starts `body` as a goroutine that is named after `fn`. */
export function goNamed<R>(
  fn: { name: string },
  body: () => R,
  supervisor?: Supervisor,
): Promise<Awaited<R>> {
  const start = new Wait();
  const result = spawn(start, fn, body, supervisor);
  launch(start);
  return result;
}

/** {@link go}, for a caller that has checked `fn` and wants to hear when it ends. */
export function goSupervised<A extends unknown[], R>(
  fn: (...args: A) => R,
  args: A,
  supervisor: Supervisor,
): Promise<Awaited<R>> {
  return goNamed(fn, args.length === 0 ? fn : () => fn(...args), supervisor);
}

/**
 * Starts `fn(...args)` as a goroutine: later, and in no promised order.
 *
 * A failure that nobody handles is one unhandled rejection, as a panic ends a Go program. Ending on
 * a context's error, an `AbortError`, the error of a signal that it waited under, or an error caused
 * by one of those is normal: the promise still rejects, but is never reported as unhandled.
 */
export function go<A extends unknown[], R>(fn: (...args: A) => R, ...args: A): Promise<Awaited<R>> {
  try {
    checkFunction("fn", fn);
  } catch (error) {
    return refuse(error);
  }
  return goSupervised(fn, args, unsupervised);
}
