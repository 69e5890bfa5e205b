import { badType } from "../../runtime/arguments.js";
import { type Ctx, sourceOf } from "../../runtime/cancellation.js";
import { refuseTask } from "../../runtime/go.js";
import { hook } from "../../runtime/hook.js";
import { refuse } from "../../runtime/wait.js";
import { waitKind } from "../../runtime/wait-queue.js";
import { drain } from "../../tasks/drain.js";
import { PoolClosedError } from "../../tasks/errors.js";
import type { Cloned } from "../cloned.js";
import type { TaskArguments, Tasks, ThreadsOptions, ThreadsStats } from "../types.js";
import { Call } from "./call.js";
import { Dispatcher } from "./dispatcher.js";
import { Settings } from "./settings.js";

const CLOSING = waitKind("Threads.close");

/**
 * Runs the functions that a file passes to `serve` as goroutines on worker threads. Threads start on
 * demand. While idle they use no CPU and do not hold the process open.
 *
 * @typeParam T The type of what the file serves: `typeof tasks`.
 */
export class Threads<T extends Tasks<T> = Record<string, (...args: unknown[]) => unknown>>
  implements AsyncDisposable
{
  readonly #dispatcher: Dispatcher;

  /** @param entry The file that calls `serve`: a `URL`, or a path from the working directory. */
  constructor(entry: string | { readonly href: string }, options: ThreadsOptions = {}) {
    this.#dispatcher = new Dispatcher(new Settings(entry, options));
  }

  /** How many threads take calls at once. */
  get procs(): number {
    return this.#dispatcher.settings.procs;
  }

  /**
   * Runs the served function `name` on some thread, at most once, and gives its result.
   *
   * The arguments are cloned now. A `Context`, `AbortSignal`, `Chan` or `AtomicInt` among them
   * crosses by reference instead. The call rejects with `ThreadLostError` if its thread dies after
   * starting it, and with `PoolClosedError` after {@link close}.
   *
   * When a context among the arguments ends, the call rejects at once. If it was waiting it never
   * starts. If it was running it sees `ctx.err()`, loses its channels, and may already have had
   * effects; its result is dropped. As with `go`, that is never reported as unhandled, but a
   * timeout that the function set itself is.
   */
  go<K extends keyof T & string>(
    name: K,
    ...args: TaskArguments<T[K]>
  ): Promise<Cloned<Awaited<ReturnType<T[K]>>>>;
  go(name: string, ...args: unknown[]): Promise<unknown> {
    let call: Call;
    try {
      if (typeof name !== "string") throw badType("name", "the name of a served function", name);
      call = new Call(name, args);
      if (this.#dispatcher.phase !== "open") throw new PoolClosedError();
      call.snapshot();
    } catch (error) {
      return refuseTask(error);
    }
    hook?.external(call.promise);
    return this.#dispatcher.submit(call);
  }

  /** Changes {@link Threads.procs}. A thread that loses its P finishes the calls that it has started. */
  setProcs(procs: number): void {
    this.#dispatcher.setProcs(procs);
  }

  /** Reads the scheduler's counters. */
  stats(): ThreadsStats {
    return this.#dispatcher.stats();
  }

  /**
   * Refuses new calls, waits for those that are running or waiting, and ends the threads. Cancelled
   * calls that are still running get `stuckAfter` to finish.
   *
   * If `ctx` ends first, this call and the waiting calls reject, the running ones go on, and the
   * threads end after them.
   */
  close(ctx?: Ctx): Promise<void> {
    try {
      const source = ctx === undefined ? undefined : sourceOf(ctx);
      const dispatcher = this.#dispatcher;
      dispatcher.close();
      const emptied = dispatcher.phase === "ended" ? undefined : dispatcher.closers;
      const closed = drain(dispatcher, emptied, CLOSING, source);
      hook?.external(closed);
      return closed;
    } catch (error) {
      return refuse(error);
    }
  }

  /** The same as {@link close}, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
