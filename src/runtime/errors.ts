/** Misuse that would panic in Go. The message is Go's. */
export class Panic extends Error {
  /** Always `"Panic"`. */
  override readonly name: string = "Panic";
}

/** The error of a context that was cancelled. */
export class CanceledError extends Error {
  /** Always `"AbortError"`, which `fetch` and Node's own APIs take for a cancellation. */
  override readonly name: string = "AbortError";

  constructor(message = "context canceled", options?: ErrorOptions) {
    super(message, options);
  }
}

/** The error of a context whose deadline has passed. */
export class DeadlineExceededError extends Error {
  /** Always `"TimeoutError"`, as for `AbortSignal.timeout`. */
  override readonly name: string = "TimeoutError";

  constructor(message = "context deadline exceeded", options?: ErrorOptions) {
    super(message, options);
  }
}

/** The reasons of outside signals that have ended a wait. */
export const abortReasons = /* @__PURE__ */ new WeakSet<object>();

/** Bounds the walk along `cause`, which may be a circle. */
const MAX_CAUSE_DEPTH = 100;

/** Whether `error` is a context's error, an `AbortError` or a signal's reason, or was caused by one. */
export function isCancellation(error: unknown): boolean {
  let link = error as Partial<Error> | null | undefined;
  for (let depth = 0; link != null && depth < MAX_CAUSE_DEPTH; depth++) {
    if (link instanceof DeadlineExceededError || link.name === "AbortError") return true;
    if (abortReasons.has(link)) return true;
    link = link.cause as Partial<Error> | undefined;
  }
  return false;
}

/**
 * Held in an own enumerable field by whatever has meaning only on its own thread, so that
 * `structuredClone` throws instead of making an empty copy.
 */
export function cannotBeCloned(): void {}

/** Every goroutine is blocked, and nothing is left that could wake one. */
export class DeadlockError extends Error {
  /** Always `"DeadlockError"`. */
  override readonly name: string = "DeadlockError";
}
