/** `Threads.map`: a `GoPool.map` whose tasks are calls, in a pool that sizes itself. */
import type { Source } from "../../chan/pull.js";
import type { Context } from "../../context/context.js";
import { sourceOf, watch } from "../../runtime/cancellation.js";
import { realNow } from "../../runtime/event-loop.js";
import { GoPool } from "../../tasks/go-pool.js";
import { QUEUE_SLOTS } from "../protocol.js";
import type { ThreadsMapOptions } from "../types.js";
import type { Call } from "./call.js";
import type { Dispatcher } from "./dispatcher.js";

/** Calls for each thread at least: one to run, and one to have at hand. */
const MIN_PER_PROC = 2;
/**
 * More calls are put in flight while they come back within this many milliseconds. Small items then
 * travel in large batches, and slow or large ones do not pile up.
 */
const TARGET_LATENCY = 20;

export function threadMap(
  dispatcher: Dispatcher,
  start: (item: unknown) => Call,
  source: Source<unknown>,
  options: ThreadsMapOptions,
): AsyncIterableIterator<unknown> {
  const { settings } = dispatcher;
  let size = MIN_PER_PROC * settings.procs;
  const pool = new GoPool(size);
  /** With the index of each one's item. */
  const inFlight = new Map<Call, number>();
  let started = 0;
  let failedAt: number | undefined;
  let watching = false;
  let unwatchOuter: (() => void) | undefined;

  /** In order, a failure spares the calls before it, since their results are still to be delivered. */
  function cancelRest(error: unknown): void {
    const from = options.ordered === false ? 0 : (failedAt ?? 0);
    for (const [call, index] of inFlight) if (index >= from) dispatcher.cancel(call, error);
    failedAt = 0;
    const outer = options.ctx === undefined ? undefined : sourceOf(options.ctx);
    if (inFlight.size === 0 || outer?.ended() !== false) return;
    unwatchOuter = watch(outer, () => cancelRest(outer.reason()));
  }

  function ended(call: Call, began: number): void {
    inFlight.delete(call);
    if (inFlight.size === 0) unwatchOuter?.();
    const step = realNow() - began < TARGET_LATENCY ? 1 : -1;
    const { procs } = settings;
    const next = Math.max(MIN_PER_PROC * procs, Math.min(size + step, QUEUE_SLOTS * procs));
    if (next !== size) pool.resize(next);
    size = next;
  }

  function run(item: unknown, ctx: Context): Promise<unknown> {
    if (!watching) watch(sourceOf(ctx), () => cancelRest(ctx.err()));
    watching = true;
    const began = realNow();
    const index = started++;
    let call: Call;
    try {
      call = start(item);
    } catch (error) {
      failedAt ??= index;
      throw error;
    }
    inFlight.set(call, index);
    call.promise.then(
      () => ended(call, began),
      () => {
        failedAt ??= index;
        ended(call, began);
      },
    );
    return call.promise;
  }

  return pool.map(source, run, options);
}
