import { asContext } from "../context/as-context.js";
import type { Context } from "../context/context.js";
import { type Cancel, withCancel } from "../context/derive.js";
import { checkFunction, checkLimit, checkOptions } from "../runtime/arguments.js";
import { type Ctx, liveSource, sourceOf, watch } from "../runtime/cancellation.js";
import { DeadlineExceededError, isCancellation, Panic } from "../runtime/errors.js";
import { RingBuffer } from "../runtime/ring-buffer.js";
import { type CancelSource, failAll, proceed, refuse, Wait, wakeAll } from "../runtime/wait.js";
import { WaitQueue, waitKind } from "../runtime/wait-queue.js";
import { Slots } from "./slots.js";

const AWAITING_SLOT = waitKind("ErrGroup.go");
const WAITING = waitKind("ErrGroup.wait");

/** Options for an {@link ErrGroup}. */
export interface ErrGroupOptions {
  /** How many tasks may run at once; no limit by default. */
  limit?: number | undefined;
}

/** Runs tasks that succeed or fail together. They start in the order given. */
export class ErrGroup {
  /** What the tasks get. It ends with the parent, at the first error, or when `wait` settles. */
  readonly ctx: Context;
  readonly #cancel: Cancel;
  readonly #parent: CancelSource;
  readonly #source: CancelSource;
  readonly #slots: Slots;
  readonly #waiters = new WaitQueue();
  readonly #unstarted = new RingBuffer<(ctx: Context) => unknown>();
  readonly #errors: unknown[] = [];
  /** Boxed, since a task may throw `undefined`. */
  #failure: { error: unknown } | undefined;
  #skipped = false;
  #finished = false;

  /** @param parent Cancels the group. */
  constructor(parent: Ctx, options: ErrGroupOptions = {}) {
    this.#parent = sourceOf(parent, "parent");
    checkOptions(options, ["limit"]);
    const { limit = Infinity } = options;
    checkLimit("limit", limit, 1);
    [this.ctx, this.#cancel] = withCancel(asContext(parent));
    this.#source = sourceOf(this.ctx);
    this.#slots = new Slots(limit, AWAITING_SLOT, {
      threw: (error) => this.#record(error),
      emptied: () => {
        if (this.#waiters.head !== undefined) this.#finish();
      },
    });
    // One watch for the group is cheaper than a place with the context for each waiting task.
    if (limit !== Infinity && !this.#source.ended()) watch(this.#source, () => this.#skipWaiting());
  }

  /** Every failure so far, in order, but for those that only echo the group's cancellation. */
  get errors(): readonly unknown[] {
    return this.#errors;
  }

  /**
   * Runs `fn(ctx)` once the limit allows. If the group's context ends before then, the task is
   * skipped: it never starts.
   *
   * The promise resolves when the task is admitted or skipped, and never rejects; misuse, such as a
   * call after {@link wait} has settled, throws. Awaiting it gives backpressure. A task that adds
   * tasks must not await it, since every slot could come to wait for a slot.
   */
  go(fn: (ctx: Context) => unknown): Promise<void> {
    if (!this.#accepts(fn)) {
      this.#skipped = true;
      return proceed();
    }
    return this.#submit(fn);
  }

  /** Like {@link go}, but gives false, and changes nothing, if the task cannot start at once. */
  tryGo(fn: (ctx: Context) => unknown): boolean {
    if (!this.#accepts(fn) || this.#slots.running >= this.#slots.size) return false;
    this.#submit(fn);
    return true;
  }

  /**
   * Waits until all tasks have ended, those added meanwhile too, and then cancels the group's
   * context. Rejects with the first error, or with the parent's if a task was skipped.
   *
   * Cancelling `ctx` abandons only the wait: the tasks go on, and the group stays open.
   */
  wait(ctx?: Ctx): Promise<void> {
    try {
      const source = liveSource(ctx);
      if (this.#slots.running > 0) {
        return new Wait<void>().join(this.#waiters, undefined).park(WAITING, source);
      }
      this.#finish();
      return this.#failure === undefined ? proceed() : refuse(this.#failure.error);
    } catch (error) {
      return refuse(error);
    }
  }

  #accepts(fn: unknown): boolean {
    checkFunction("fn", fn);
    if (this.#finished) throw new Panic("errgroup: go after wait has returned");
    this.#source.poll();
    return !this.#source.ended();
  }

  #submit(fn: (ctx: Context) => unknown): Promise<void> {
    const start = new Wait<void>();
    this.#unstarted.push(fn);
    this.#slots.submit(fn, this.#runOldest, this.ctx, undefined, start as Wait);
    return start.promise;
  }

  /** The body of every task, since they start in order. It finds nothing for one that is skipped. */
  readonly #runOldest = (): unknown =>
    this.#unstarted.length > 0 ? this.#unstarted.shift()(this.ctx) : undefined;

  /** Lets the waiting tasks through with nothing to do, so that their promises resolve. */
  #skipWaiting(): void {
    const { waiting } = this.#slots;
    this.#skipped ||= waiting > 0;
    for (let i = 0; i < waiting; i++) this.#unstarted.pop();
    this.#slots.resize(Infinity);
  }

  #record(error: unknown): void {
    if (!this.#isEcho(error)) this.#errors.push(error);
    this.#failure ??= { error };
    this.#cancel(error);
  }

  #isEcho(error: unknown): boolean {
    const ending = this.ctx.err();
    if (ending === undefined) return false;
    if (error === ending || error === this.ctx.cause()) return true;
    // Any other deadline was the task's own.
    return isCancellation(error) && !(error instanceof DeadlineExceededError);
  }

  #finish(): void {
    this.#finished = true;
    if (this.#skipped) this.#failure ??= { error: this.#parent.reason() };
    // Before the cancellation, since a caller may be waiting under the group's own context.
    if (this.#failure === undefined) wakeAll(this.#waiters);
    else failAll(this.#waiters, this.#failure.error);
    this.#cancel();
  }
}
