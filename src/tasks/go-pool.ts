import type { Source } from "../chan/pull.js";
import { asContext } from "../context/as-context.js";
import type { Context } from "../context/context.js";
import { checkBoolean, checkFunction, checkLimit, checkOptions } from "../runtime/arguments.js";
import { type Ctx, liveSource, sourceOf } from "../runtime/cancellation.js";
import { refuseTask } from "../runtime/go.js";
import { type CancelSource, refuse } from "../runtime/wait.js";
import { waitKind } from "../runtime/wait-queue.js";
import { drain } from "./drain.js";
import { PoolClosedError, PoolFullError } from "./errors.js";
import { PoolMap } from "./pool-map.js";
import { Slots } from "./slots.js";

const AWAITING_SLOT = waitKind("GoPool.run");
const DRAINING = waitKind("GoPool.close");

/** Options for a {@link GoPool}. */
export interface GoPoolOptions {
  /** How many tasks may wait for a slot; no limit by default. */
  maxWaiting?: number | undefined;
}

/** Options for {@link GoPool.map}. */
export interface MapOptions {
  /** Cancels the mapping. */
  ctx?: Ctx | undefined;
  /** False gives results as they come, instead of in the order of their items. */
  ordered?: boolean | undefined;
}

/** Runs tasks as goroutines, in the order given and at most `size` at a time. */
export class GoPool implements AsyncDisposable {
  readonly #slots: Slots;
  readonly #maxWaiting: number;
  #closed = false;

  /** @param size How many tasks may run at once. */
  constructor(size: number, options: GoPoolOptions = {}) {
    checkLimit("size", size, 1);
    checkOptions(options, ["maxWaiting"]);
    const { maxWaiting = Infinity } = options;
    checkLimit("maxWaiting", maxWaiting, 0);
    this.#slots = new Slots(size, AWAITING_SLOT);
    this.#maxWaiting = maxWaiting;
  }

  /** How many tasks may run at once. */
  get size(): number {
    return this.#slots.size;
  }

  /** How many tasks hold a slot. */
  get running(): number {
    return this.#slots.running;
  }

  /** How many tasks wait for a slot. */
  get waiting(): number {
    return this.#slots.waiting;
  }

  /**
   * Runs `fn(ctx)` once a slot is free, and gives its result. Rejects with `PoolFullError` beyond
   * `maxWaiting`, and with `PoolClosedError` after {@link close}.
   *
   * A cancelled task that is still waiting leaves at once and never runs. One that has a slot keeps
   * it, and settles with its own result. As with `go`, a cancellation is never reported as unhandled.
   */
  run<R>(fn: (ctx: Context) => R, ctx?: Ctx): Promise<Awaited<R>> {
    return this.tryRun(fn, ctx) ?? refuse(new PoolFullError());
  }

  /** Like {@link run}, but gives `undefined` where that would reject with `PoolFullError`. */
  tryRun<R>(fn: (ctx: Context) => R, ctx?: Ctx): Promise<Awaited<R>> | undefined {
    try {
      checkFunction("fn", fn);
      const source = this.#admissible(ctx);
      const slots = this.#slots;
      if (slots.running >= slots.size && slots.waiting >= this.#maxWaiting) return undefined;
      return slots.submit(fn, fn, asContext(ctx), source);
    } catch (error) {
      return refuseTask(error);
    }
  }

  /**
   * Gives `fn(item, ctx)` for each item. It pulls lazily, holds at most twice `size` items, and is
   * not subject to `maxWaiting`.
   *
   * On an error, a cancellation or an early exit it cancels the tasks, waits for them, and releases
   * the source. Items that it has pulled and not delivered are then dropped. The `ctx` given to `fn`
   * ends with the iteration.
   */
  map<T, R>(
    source: Source<T>,
    fn: (item: T, ctx: Context) => R,
    options: MapOptions = {},
  ): AsyncIterableIterator<Awaited<R>> {
    checkFunction("fn", fn);
    checkOptions(options, ["ctx", "ordered"]);
    const { ctx, ordered = true } = options;
    if (ctx !== undefined) sourceOf(ctx);
    checkBoolean("ordered", ordered);
    return new PoolMap(
      this.#slots,
      (taskCtx) => this.#admissible(taskCtx),
      source,
      fn,
      ordered,
      ctx,
    );
  }

  /** Changes the size. Tasks that are running keep their slots. */
  resize(size: number): void {
    checkLimit("size", size, 1);
    this.#slots.resize(size);
  }

  /**
   * Refuses new tasks, and waits for those that are running or waiting. If `ctx` ends first, this
   * call and the waiting tasks reject, the running ones go on, and the pool stays closed.
   */
  close(ctx?: Ctx): Promise<void> {
    try {
      const source = ctx === undefined ? undefined : sourceOf(ctx);
      this.#closed = true;
      const slots = this.#slots;
      return drain(slots, slots.running > 0 ? slots.idle : undefined, DRAINING, source);
    } catch (error) {
      return refuse(error);
    }
  }

  /** The same as {@link close}, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #admissible(ctx: Ctx | undefined): CancelSource | undefined {
    const source = liveSource(ctx);
    if (this.#closed) throw new PoolClosedError();
    return source;
  }
}
