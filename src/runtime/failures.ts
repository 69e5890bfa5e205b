/**
 * Which failures are quiet. A goroutine may end in silence only if someone else told it to stop.
 *
 * A cancellation is always someone's wish. A timeout is someone else's only if gopark knew its
 * context or signal before the goroutine began. To tell, time is counted in goroutines begun.
 */
import { CanceledError, DeadlineExceededError } from "./errors.js";

/** Bounds the walk along `cause`, which may be a circle. */
const MAX_CAUSE_DEPTH = 100;

let begun = 0;

/** When the context or signal behind each timeout became known. One not listed is never quiet. */
const origins = /* @__PURE__ */ new WeakMap<object, number>();

export function ignore(): void {}

/** The present moment, for a context or a signal that has just become known. */
export function moment(): number {
  return begun;
}

/** A moment later than all that is known so far, for a function that is about to begin. */
export function nextMoment(): number {
  return ++begun;
}

type Link = Partial<Error> | null | undefined;

/** Also by the name of the class, since test runners, and a second gopark, bring their own. */
function isInstance(link: Link, type: new () => unknown, name: string): boolean {
  return link instanceof type || link?.constructor?.name === name;
}

export function isTimeout(error: unknown): error is Error {
  const link = error as Link;
  return (
    link?.name === "TimeoutError" &&
    (isInstance(link, DeadlineExceededError, "DeadlineExceededError") ||
      isInstance(link, DOMException, "DOMException"))
  );
}

/** The first `CanceledError` or timeout among the causes; failing that, any `AbortError`. */
export function decidingLink(error: unknown): Partial<Error> | undefined {
  let aborted: Partial<Error> | undefined;
  let link = error as Link;
  for (let depth = 0; link != null && depth < MAX_CAUSE_DEPTH; depth++) {
    if (isTimeout(link)) return link;
    if (link.name === "AbortError") {
      if (isInstance(link, CanceledError, "CanceledError")) return link;
      aborted ??= link;
    }
    link = link.cause as Link;
  }
  return aborted;
}

/**
 * Whether `error` is a cancellation or a timeout, or was caused by one: a `CanceledError`, any
 * `AbortError`, a `DeadlineExceededError`, or a `DOMException` named `TimeoutError`.
 */
export function isCancellation(error: unknown): boolean {
  return decidingLink(error) !== undefined;
}

/** The timeout that `error` comes down to, unless a cancellation lies between them. */
export function timeoutBehind(error: unknown): Error | undefined {
  const link = decidingLink(error);
  return isTimeout(link) ? link : undefined;
}

/** Records that `timeout` comes from a context or a signal that has been known since `since`. */
export function noteOrigin<E extends object>(timeout: E, since: number): E {
  keepEarliest(origins, timeout, since);
  return timeout;
}

export function originOf(timeout: object): number {
  return origins.get(timeout) ?? Infinity;
}

const originals = /* @__PURE__ */ new WeakMap<object, Error>();

/** A context's error over again, to carry `cause`. It counts as that error wherever it is judged. */
export function restate(ending: Error, cause: unknown): Error {
  const type = isTimeout(ending) ? DeadlineExceededError : CanceledError;
  const restated = new type(ending.message, { cause });
  originals.set(restated, ending);
  return noteOrigin(restated, originOf(ending));
}

export function originalOf(error: object): object {
  return originals.get(error) ?? error;
}

const alwaysFailures = /* @__PURE__ */ new WeakSet<object>();

/** Makes `error` a failure for whoever ends on it, whatever its causes are. */
export function neverQuiet<E>(error: E): E {
  alwaysFailures.add(error as object);
  return error;
}

/** For each error, when the earliest function that has ended on it began. */
const throwers = /* @__PURE__ */ new WeakMap<object, number>();

/** Records that a function which `began` then has ended on `error`. */
export function noteThrown(error: unknown, began: number): void {
  if (Object(error) === error) keepEarliest(throwers, error as object, began);
}

function keepEarliest(moments: WeakMap<object, number>, error: object, when: number): void {
  moments.set(error, Math.min(when, moments.get(error) ?? when));
}

/**
 * Whether a function may end on `error` in silence.
 *
 * @param began When it was called; left out if it never ran on this thread.
 * @param created When it was handed over. One that merely awaits a goroutine which has failed on
 * its own timeout was handed over before that was set, even if it began later.
 */
export function judge(error: unknown, began = Infinity, created = began): "quiet" | "failure" {
  const deciding = decidingLink(error);
  if (deciding === undefined) return "failure";
  for (let link = error as Error; link !== deciding; link = link.cause as Error) {
    if (alwaysFailures.has(link)) return "failure";
    noteThrown(deciding, throwers.get(link) ?? Infinity);
  }
  if (!isTimeout(deciding)) return "quiet";
  const origin = originOf(deciding);
  noteThrown(deciding, began);
  const wasSomeonesOwn = origin >= (throwers.get(deciding) as number);
  return origin >= began || (origin > created && wasSomeonesOwn) ? "failure" : "quiet";
}

/** Keeps `result`, which fails with `error`, from being reported as unhandled if that is quiet. */
export function excuseIfQuiet(
  result: Promise<unknown>,
  error: unknown,
  began?: number,
  created?: number,
): void {
  if (judge(error, began, created) === "quiet") result.catch(ignore);
}

/**
 * What to hand to the callers of a shared run that threw `error`. A timeout is no one caller's,
 * whoever set it, and so is a failure for each.
 */
export function asSharedFailure(error: unknown): unknown {
  const timeout = timeoutBehind(error);
  if (timeout === undefined || judge(error) === "failure") return error;
  // The timeout itself must stay quiet for the goroutines that run under its context.
  if (error === timeout) return new DeadlineExceededError(timeout.message, { cause: timeout });
  return neverQuiet(error);
}
