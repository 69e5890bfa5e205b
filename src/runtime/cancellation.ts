import { badType } from "./arguments.js";
import { abortReasons, CanceledError } from "./errors.js";
import { type CancelSource, endWaits, WATCHES, Wait } from "./wait.js";
import { type QueueObserver, WaitQueue } from "./wait-queue.js";

/** The part of a `Context` that blocking calls rely on. Only gopark's own contexts will do. */
export interface Cancellable {
  /** Why it ended, or `undefined` while it is live. */
  err(): Error | undefined;
  /** Aborts when it ends. */
  readonly signal: AbortSignal;
}

/** What a blocking call takes as `ctx`: a `Context` or an `AbortSignal`. */
export type Ctx = Cancellable | AbortSignal;

/** Where a context keeps its {@link CancelSource}. */
export const cancelSource: unique symbol = Symbol();

/** Looked up, not imported, so that the main entry also loads in a browser. */
export const nodeEvents = /* @__PURE__ */ globalThis.process?.getBuiltinModule?.("events");

/** Listens to an outside signal once for all of its waiters, and only while there are any. */
class SignalSource implements CancelSource, QueueObserver {
  readonly waiters: WaitQueue = new WaitQueue(this);
  private listening = false;
  private error: unknown = undefined;
  private readonly onAbort = (): void => {
    endWaits([this]);
    this.withdrawn();
  };

  constructor(private readonly signal: AbortSignal) {}

  poll(): void {}

  ended(): boolean {
    return this.signal.aborted;
  }

  reason(): unknown {
    // Polyfills give no reason.
    this.error ??= this.signal.reason ?? new CanceledError();
    if (Object(this.error) === this.error) abortReasons.add(this.error as object);
    return this.error;
  }

  joined(): void {
    if (this.listening) return;
    this.listening = true;
    // Node's way cannot be cut off by an earlier listener's `stopImmediatePropagation`.
    if (nodeEvents) nodeEvents.addAbortListener(this.signal, this.onAbort);
    else this.signal.addEventListener("abort", this.onAbort);
  }

  withdrawn(): void {
    if (this.waiters.head !== undefined) return;
    this.signal.removeEventListener("abort", this.onAbort);
    this.listening = false;
  }
}

/** A context enters its own signal here, so that waiting on that needs no listener. */
export const signalSources = /* @__PURE__ */ new WeakMap<AbortSignal, CancelSource>();

/** By shape, since test runners and browsers have more than one `AbortSignal` class. */
function isSignal(value: Partial<AbortSignal>): value is AbortSignal {
  return typeof value.aborted === "boolean" && typeof value.addEventListener === "function";
}

/** The source behind a context or a signal; `undefined` for anything else. */
export function findSource(value: unknown): CancelSource | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  let source =
    (value as { [cancelSource]?: CancelSource })[cancelSource] ??
    signalSources.get(value as AbortSignal);
  if (source === undefined && isSignal(value)) {
    source = new SignalSource(value);
    signalSources.set(value, source);
  }
  return source;
}

export function sourceOf(ctx: Ctx, name = "ctx"): CancelSource {
  const source = findSource(ctx);
  if (source === undefined) throw badType(name, "a Context or an AbortSignal", ctx);
  return source;
}

/** Opens every blocking call: throws if `ctx` is not one, or has already ended. */
export function liveSource(ctx: Ctx | undefined): CancelSource | undefined {
  if (ctx === undefined) return undefined;
  const source = sourceOf(ctx);
  source.poll();
  if (source.ended()) throw source.reason();
  return source;
}

/**
 * Calls `callback` synchronously when `source`, which is live, ends: after its waits have been
 * withdrawn, and in the canceller's async context. Returns `stop`, true if it prevented the call.
 */
export function watch(source: CancelSource, callback: () => void): () => boolean {
  const wait = new Wait().join(source.waiters, callback, WATCHES);
  return () => {
    const pending = wait.places !== undefined;
    wait.unpark(undefined);
    return pending;
  };
}
