import pLimit, { type LimitFunction as PLimitFunction } from "p-limit";
import {
  badType,
  checkBoolean,
  checkFunction,
  checkLimit,
  checkOptions,
} from "../runtime/arguments.js";
import { type Ctx, liveSource, sourceOf, watch } from "../runtime/cancellation.js";
import { CanceledError } from "../runtime/errors.js";
import { excuseCancellation, ignore, refuseTask, runNow, spawn } from "../runtime/go.js";
import { hook } from "../runtime/hook.js";
import { Lane } from "../runtime/lane.js";
import { spendCredit } from "../runtime/scheduler.js";
import { type CancelSource, gosched, proceed, Wait } from "../runtime/wait.js";
import { waitKind } from "../runtime/wait-queue.js";

const AWAITING_SLOT = waitKind("limit");

/**
 * `p-limit`'s function: call it with `fn, ...args`, or use `map`, `clearQueue`, `activeCount`,
 * `pendingCount` and `concurrency`.
 */
export type LimitFunction = PLimitFunction;

/** `p-limit`'s options, which {@link limit} takes in place of a number. */
export interface LimitOptions {
  /** How many calls may run at once. */
  concurrency: number;
  /** Accepted for code written against `p-limit`. Cleared calls reject whatever it says. */
  rejectOnClear?: boolean | undefined;
}

/** Shared by the calls made between two clearings of the queue; the second fills it in. */
interface Clearing {
  reason?: unknown;
}

interface Call {
  readonly fn: () => unknown;
  readonly body: () => unknown;
  /** It did not get a slot at once. */
  queued: boolean;
  /** Set until the call starts. */
  clearing: Clearing | undefined;
  /** Shows a queued call to the hook. Without one a count will do, at half the memory. */
  shown: Wait | undefined;
}

/** `p-limit` keeps the queue and the slots. This adds the scheduler and the context. */
class Limiter {
  readonly slots: PLimitFunction;
  private readonly lane = new Lane();
  private readonly source: CancelSource | undefined;
  /** Calls that have a slot and wait for the thread. No later one may overtake them. */
  private inLane = 0;
  private clearing: Clearing = {};
  /** The queue's length when it was last added to the statistics. */
  private counted = 0;
  private unwatch: (() => void) | undefined = undefined;

  constructor(
    concurrency: number,
    private readonly ctx: Ctx | undefined,
  ) {
    this.source = ctx === undefined ? undefined : sourceOf(ctx);
    this.slots = pLimit({ concurrency, rejectOnClear: true });
  }

  call(fn: (...args: unknown[]) => unknown, args: unknown[]): Promise<unknown> {
    try {
      checkFunction("fn", fn);
      liveSource(this.ctx);
    } catch (error) {
      return refuseTask(error);
    }
    const body = args.length === 0 ? fn : () => fn(...args);
    const call: Call = { fn, body, queued: false, clearing: this.clearing, shown: undefined };
    const result: Promise<unknown> = this.slots(this.begin, call).catch((error) => {
      hide(call);
      if (call.clearing === undefined) return rethrowExcused(result, error);
      // `p-limit` rejects cleared calls all at once, and with an error of its own.
      result.catch(ignore);
      const { reason } = call.clearing;
      return gosched().then(() => rethrowExcused(result, reason));
    });
    this.queueChanged();
    call.queued = this.counted > 0;
    if (hook !== undefined && call.queued) {
      call.shown = new Wait();
      hook.park(call.shown, AWAITING_SLOT, undefined);
    }
    return result;
  }

  /** `p-limit`'s own `map` would go straight to its queue. */
  async map(items: Iterable<unknown>, fn: (...args: unknown[]) => unknown): Promise<unknown[]> {
    const calls: Promise<unknown>[] = [];
    try {
      if (typeof items?.[Symbol.iterator] !== "function")
        throw badType("items", "an iterable", items);
      checkFunction("fn", fn);
      liveSource(this.ctx);
      for (const item of items) calls.push(this.call(fn, [item, calls.length]));
      return await Promise.all(calls);
    } catch (error) {
      for (const call of calls) call.catch(ignore);
      throw error;
    } finally {
      await proceed();
    }
  }

  rejectQueued(reason: unknown): void {
    this.clearing.reason = reason;
    this.clearing = {};
    this.slots.clearQueue();
    this.queueChanged();
  }

  /** Counts queued calls as blocked, and watches the context only while there are any. */
  private queueChanged(): void {
    const { source } = this;
    const queued = this.slots.pendingCount;
    AWAITING_SLOT.parked += queued - this.counted;
    this.counted = queued;
    if (source === undefined) return;
    if (queued > 0) {
      this.unwatch ??= watch(source, () => this.rejectQueued(source.reason()));
    } else {
      this.unwatch?.();
      this.unwatch = undefined;
    }
  }

  /** `p-limit` calls it in the caller's async context. */
  private readonly begin = (call: Call): unknown => {
    const { fn, body } = call;
    // Under load a deadline passes long before its timer gets a turn.
    if (call.queued) this.source?.poll();
    if (call.queued && this.source?.ended()) {
      call.clearing = { reason: this.source.reason() };
      throw call.clearing.reason;
    }
    call.clearing = undefined;
    hide(call);
    this.queueChanged();
    if (this.inLane === 0 && spendCredit()) return runNow(body);
    this.inLane++;
    const start = new Wait();
    const task = spawn(start, fn, () => {
      this.inLane--;
      return body();
    });
    this.lane.launch(start);
    return task;
  };
}

function hide(call: Call): void {
  call.shown?.decide(undefined).resume();
  call.shown = undefined;
}

function rethrowExcused(result: Promise<unknown>, error: unknown): never {
  excuseCancellation(result, error);
  throw error;
}

function concurrencyOf(given: number | LimitOptions): number {
  if (typeof given !== "object" || given === null) return given;
  checkOptions(given, ["concurrency", "rejectOnClear"]);
  if (given.rejectOnClear !== undefined) checkBoolean("rejectOnClear", given.rejectOnClear);
  return given.concurrency;
}

/**
 * A drop-in for `p-limit`, whose calls run as goroutines, in the order given.
 *
 * Once `ctx` ends or the queue is cleared, queued calls reject and never run, `map`'s too. A call
 * that has a slot keeps it, and settles with its own result. As with `go`, a cancellation is never
 * reported as unhandled.
 *
 * @param concurrency How many calls may run at once.
 */
export function limit(concurrency: number | LimitOptions, ctx?: Ctx): LimitFunction {
  const size = concurrencyOf(concurrency);
  checkLimit("concurrency", size, 1);
  const limiter = new Limiter(size, ctx);
  const { slots } = limiter;
  const call = (fn: () => unknown, ...args: unknown[]): Promise<unknown> => limiter.call(fn, args);
  return Object.defineProperties(call, {
    activeCount: { get: () => slots.activeCount },
    pendingCount: { get: () => slots.pendingCount },
    concurrency: {
      get: () => slots.concurrency,
      set: (next: number) => {
        checkLimit("concurrency", next, 1);
        slots.concurrency = next;
      },
    },
    clearQueue: { value: () => limiter.rejectQueued(new CanceledError("queue cleared")) },
    map: {
      value: (items: Iterable<unknown>, fn: () => unknown) => {
        const results: Promise<unknown> = limiter
          .map(items, fn)
          .catch((error) => rethrowExcused(results, error));
        return results;
      },
    },
  }) as LimitFunction;
}
