import { type CancelSource, proceed, refuse, Wait } from "../runtime/wait.js";
import { type WaitKind, WaitQueue } from "../runtime/wait-queue.js";

/**
 * The wait in a pool's `close`. If `source` ends first, it and the pool's waiting tasks reject.
 *
 * @param emptied Woken when the last task ends; `undefined` if it already has.
 */
export function drain(
  pool: { rejectWaiting(error: unknown): void },
  emptied: WaitQueue | undefined,
  kind: WaitKind,
  source: CancelSource | undefined,
): Promise<void> {
  const withdrawn = (): void => {
    if (source?.ended()) pool.rejectWaiting(source.reason());
  };
  source?.poll();
  withdrawn();
  if (source?.ended()) return refuse(source.reason());
  if (emptied === undefined) return proceed();
  // A queue of its own tells of the cancellation in the same tick, before another task can start.
  const alert = new WaitQueue({ withdrawn });
  return new Wait<void>().join(emptied, undefined).join(alert, undefined).park(kind, source);
}
