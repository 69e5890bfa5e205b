import type { Context } from "../context/context.js";
import { background } from "../context/derive.js";
import {
  checkDelay,
  checkFunction,
  checkLimit,
  checkOptions,
  describe,
} from "../runtime/arguments.js";
import { type Ctx, liveSource, sourceOf } from "../runtime/cancellation.js";
import { Alarm, currentClock } from "../runtime/clock.js";
import { asSharedFailure } from "../runtime/failures.js";
import type { Supervisor } from "../runtime/task.js";
import { fail, failAll, refuse, Wait, wakeInTurn } from "../runtime/wait.js";
import { WaitQueue, waitKind } from "../runtime/wait-queue.js";
import { drain } from "./drain.js";
import { PoolClosedError, PoolFullError } from "./errors.js";
import { Slots } from "./slots.js";
import { Ticket } from "./ticket.js";

const ADDING = waitKind("Batcher.add");
const DRAINING = waitKind("Batcher.close");

/** Options for a {@link Batcher}. */
export interface BatcherOptions {
  /** The most items in one batch. */
  size: number;
  /** Milliseconds that the oldest item waits for its batch to fill. */
  linger: number;
  /** How many batches may run at once; 1 by default. */
  concurrency?: number | undefined;
  /** How many items may wait beyond those that a free slot could take; no limit by default. */
  maxWaiting?: number | undefined;
}

/** One result for each item, where an `Error` fails that item alone; or nothing, if `R` is `void`. */
// biome-ignore lint/suspicious/noConfusingVoidType: a function that returns nothing must fit
export type BatchResults<R> = readonly (R | Error)[] | (undefined extends R ? void : never);

/** Gathers single calls into batches, and gives each caller its own result. */
export class Batcher<T, R = void> implements AsyncDisposable {
  readonly #fn: (items: T[], ctx: Context) => unknown;
  readonly #size: number;
  readonly #linger: number;
  readonly #maxWaiting: number;
  readonly #slots: Slots;
  /** Items that are in no batch yet. The key of each place is the time at which it is due. */
  readonly #items: WaitQueue<T> = new WaitQueue({ withdrawn: () => this.#itemsLeft() });
  /** The callers of each batch that is running. */
  readonly #callers = new Map<Ticket, WaitQueue>();
  readonly #supervisor: Supervisor<Ticket> = {
    absorbs: true,
    ended: (batch, outcome, failed) => this.#settle(batch, outcome, failed),
  };
  /**
   * Made ahead, by the constructor and then by each batch, so that it has no caller's async context.
   * It is `undefined` from when it is given a slot until it has taken its items.
   */
  #nextBatch: Ticket | undefined;
  #lingering: Alarm | undefined;
  /** Items that are due by then have lingered long enough. */
  #dueBy = -Infinity;
  /** Whether an item that can be cancelled has waited, so that any later one may become the oldest. */
  #mayShift = false;
  #closed = false;

  /**
   * @param fn Handles one batch. If it throws, or returns the wrong number of results, every item
   * of the batch fails. Its `ctx` and its async context are no caller's.
   */
  constructor(
    fn: (items: T[], ctx: Context) => BatchResults<R> | PromiseLike<BatchResults<R>>,
    options: BatcherOptions,
  ) {
    checkFunction("fn", fn);
    checkOptions(options, ["size", "linger", "concurrency", "maxWaiting"]);
    const { size, linger, concurrency = 1, maxWaiting = Infinity } = options;
    checkLimit("size", size, 1);
    checkDelay("linger", linger);
    checkLimit("concurrency", concurrency, 1);
    checkLimit("maxWaiting", maxWaiting, 0);
    this.#fn = fn;
    this.#size = size;
    this.#linger = linger;
    this.#maxWaiting = maxWaiting;
    this.#slots = new Slots(concurrency, ADDING);
    this.#prepareBatch();
  }

  /**
   * Puts `item` in a batch, and gives its result. Rejects with `PoolFullError` beyond `maxWaiting`,
   * and with `PoolClosedError` after {@link close}.
   *
   * An item that is cancelled before its batch starts is left out. After that it settles with its
   * own result.
   */
  add(item: T, ctx?: Ctx): Promise<R> {
    try {
      const source = liveSource(ctx);
      if (this.#closed) throw new PoolClosedError("batcher is closed");
      const freeSlots = this.#slots.size - this.#callers.size;
      if (this.#items.length >= this.#maxWaiting + (freeSlots && freeSlots * this.#size)) {
        throw new PoolFullError("batcher is full");
      }
      // The clock costs a fifth of an item, and only one that may come to lead a batch needs it.
      const mayLead = this.#mayShift || this.#items.length % this.#size === 0;
      const dueAt = mayLead && this.#linger > 0 ? currentClock().now() + this.#linger : -Infinity;
      this.#mayShift ||= source?.endless === false;
      const result = new Wait<R>().join(this.#items, item, dueAt).park(ADDING, source);
      this.#advance();
      return result;
    } catch (error) {
      return refuse(error);
    }
  }

  /**
   * Refuses new items, flushes at once, and waits for every batch. If `ctx` ends first, this call
   * and the items that are in no batch reject, the running batches go on, and it stays closed.
   */
  close(ctx?: Ctx): Promise<void> {
    try {
      const source = ctx === undefined ? undefined : sourceOf(ctx);
      this.#closed = true;
      this.#advance();
      const slots = this.#slots;
      const rejectWaiting = (error: unknown): void => {
        failAll(this.#items, error);
        this.#itemsLeft();
      };
      return drain({ rejectWaiting }, slots.running > 0 ? slots.idle : undefined, DRAINING, source);
    } catch (error) {
      return refuse(error);
    }
  }

  /** The same as {@link close}, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #prepareBatch(): void {
    const run = (ctx: Context): unknown => this.#run(batch, ctx);
    const batch: Ticket = new Ticket(run, [background()], this.#supervisor, this.#fn.name);
    this.#nextBatch = batch;
  }

  #isDue(): boolean {
    const { head, length } = this.#items;
    if (head === undefined) return false;
    return length >= this.#size || this.#closed || (head.key as number) <= this.#dueBy;
  }

  /** Starts a batch if one is due and a slot is free, or else sees to it that one will be. */
  #advance(): void {
    const batch = this.#nextBatch;
    if (batch === undefined) return;
    if (!this.#isDue()) {
      this.#awaitOldest();
    } else if (this.#slots.running < this.#slots.size) {
      this.#nextBatch = undefined;
      this.#slots.submit(batch, undefined);
    }
  }

  #awaitOldest(): void {
    const oldest = this.#items.head;
    if (oldest === undefined || this.#lingering?.armed) return;
    const [clock, dueAt] = [currentClock(), oldest.key as number];
    this.#lingering = new Alarm(clock, () => {
      this.#dueBy = Math.max(dueAt, clock.now());
      this.#advance();
    });
    this.#lingering.set(dueAt - clock.now());
  }

  #itemsLeft(): void {
    if (this.#items.head !== undefined) return;
    this.#lingering?.clear();
    this.#dueBy = -Infinity;
    this.#mayShift = false;
  }

  #run(batch: Ticket, ctx: Context): unknown {
    this.#prepareBatch();
    const callers = new WaitQueue();
    const items: T[] = [];
    for (let next = this.#items.head; next && items.length < this.#size; next = this.#items.head) {
      items.push(next.value);
      (next.wait as Wait).unpark(next).join(callers, undefined).park(ADDING, undefined);
    }
    this.#callers.set(batch, callers);
    this.#itemsLeft();
    this.#advance();
    const fn = this.#fn;
    return items.length === 0 ? undefined : fn(items, ctx);
  }

  #settle(batch: Ticket, outcome: unknown, failed: boolean): void {
    const callers = this.#callers.get(batch) as WaitQueue;
    this.#callers.delete(batch);
    if (failed) failAll(callers, asSharedFailure(outcome));
    else deliver(callers, outcome);
    // A slot too many for a moment, so that `close` does not see the slots idle between two batches.
    this.#slots.size++;
    this.#advance();
    this.#slots.size--;
    this.#slots.ended(batch, outcome, failed);
  }
}

function deliver(callers: WaitQueue, results: unknown): void {
  if (results !== undefined && !(Array.isArray(results) && results.length === callers.length)) {
    const got = Array.isArray(results) ? `an array of ${results.length}` : describe(results);
    failAll(
      callers,
      new TypeError(
        `fn must return one result for each of its ${callers.length} items, or nothing, got ${got}`,
      ),
    );
  }
  for (let index = 0; callers.head !== undefined; index++) {
    const result = (results as unknown[] | undefined)?.[index];
    if (isError(result)) fail(callers.head, asSharedFailure(result));
    else wakeInTurn(callers.head, result);
  }
}

/** Also by its tag, since under jest Node's own errors come from another realm. */
function isError(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return value instanceof Error || Object.prototype.toString.call(value) === "[object Error]";
}
