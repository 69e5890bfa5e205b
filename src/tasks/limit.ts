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
import { excuseCancellation, ignore, refuseTask, spawn } from "../runtime/go.js";
import { Lane } from "../runtime/lane.js";
import { type CancelSource, fail, proceed, Wait } from "../runtime/wait.js";
import { type QueueObserver, WaitQueue, waitKind } from "../runtime/wait-queue.js";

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

/**
 * `p-limit` keeps the queue and the counts. Each queued call is also parked here, in the same order,
 * which lets it reject with the right error and shows it in statistics and deadlock reports.
 */
class Limiter implements QueueObserver {
  readonly slots: PLimitFunction;
  private readonly parked = new WaitQueue(this);
  private readonly lane = new Lane();
  private readonly source: CancelSource | undefined;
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
    const start = new Wait();
    const task = spawn(start, fn, args.length === 0 ? fn : () => fn(...args));
    // `p-limit` rejects a cleared call with an error of its own; the task has the true one.
    const result: Promise<unknown> = this.slots(this.begin, start, task).catch(() =>
      task.catch((error) => rethrowExcused(result, error)),
    );
    if (this.slots.pendingCount > 0)
      start.join(this.parked, undefined).park(AWAITING_SLOT, undefined);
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

  rejectQueued(error: unknown): void {
    const { parked, slots } = this;
    let waiter = parked.head;
    // The oldest may have been given slots in this tick, and so count as started.
    for (let admitted = parked.length - slots.pendingCount; admitted > 0; admitted--) {
      waiter = waiter?.next;
    }
    while (waiter !== undefined) {
      const { next } = waiter;
      fail(waiter, error);
      waiter = next;
    }
    slots.clearQueue();
    this.withdrawn();
  }

  joined(): void {
    const { source } = this;
    this.unwatch ??= source && watch(source, () => this.rejectQueued(source.reason()));
  }

  withdrawn(): void {
    if (this.parked.head !== undefined) return;
    this.unwatch?.();
    this.unwatch = undefined;
  }

  private readonly begin = (start: Wait, task: Promise<unknown>): Promise<unknown> => {
    this.lane.launchNext(start.unpark(undefined));
    return task;
  };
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
