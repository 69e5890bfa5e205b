import { checkDelay } from "../runtime/arguments.js";
import { type Ctx, liveSource } from "../runtime/cancellation.js";
import { timeoutQueue } from "../runtime/timeout.js";
import { proceed, refuse, Wait } from "../runtime/wait.js";
import { waitKind } from "../runtime/wait-queue.js";

const SLEEPING = waitKind("sleep");

/**
 * Waits for at least `ms` milliseconds; as in Go, 0 or less does not wait. A cancelled call leaves
 * no timer behind.
 */
export function sleep(ms: number, ctx?: Ctx): Promise<void> {
  try {
    checkDelay("ms", ms);
    const source = liveSource(ctx);
    if (ms <= 0) return proceed();
    return new Wait<void>().join(timeoutQueue(ms), undefined).park(SLEEPING, source);
  } catch (error) {
    return refuse(error);
  }
}
