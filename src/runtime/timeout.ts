import { Alarm, currentClock } from "./clock.js";
import { wakeAll } from "./wait.js";
import { WaitQueue } from "./wait-queue.js";

/** A queue for one waiter, which it wakes after `ms`. The timer goes when the waiter does. */
export function timeoutQueue(ms: number, via?: (ring: () => void) => void): WaitQueue {
  const ring = (): void => wakeAll(queue, undefined, false);
  const alarm = new Alarm(currentClock(), via ? () => via(ring) : ring);
  const queue = new WaitQueue({ withdrawn: () => alarm.clear() });
  alarm.set(ms);
  return queue;
}
