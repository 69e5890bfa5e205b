import { Alarm, currentClock } from "./clock.js";
import { wakeAll } from "./wait.js";
import { WaitQueue } from "./wait-queue.js";

/** A queue for one waiter, which it wakes after `ms`. The timer goes when the waiter does. */
export function timeoutQueue(ms: number): WaitQueue {
  const alarm = new Alarm(currentClock(), () => wakeAll(queue, undefined, false));
  const queue = new WaitQueue({ withdrawn: () => alarm.clear() });
  alarm.set(ms);
  return queue;
}
