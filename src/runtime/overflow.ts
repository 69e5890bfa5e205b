/**
 * Keeps a crowd of timers from holding up requests. They would fill the flows of each turn before
 * I/O is polled, so those for which there is no time go to one flow of their own, in order.
 */
import { Flow, TENURE } from "./flow.js";
import { hook } from "./hook.js";
import { arrivals, serveIn } from "./scheduler.js";

let overflow: Flow | undefined;

/** Calls `ring`, which wakes the goroutines of a timer that is due. */
export function ringFairly(ring: () => void): void {
  if (!overflow?.queue.length) {
    overflow = arrivals?.spent && !hook?.clock() ? new Flow(TENURE) : undefined;
  }
  if (overflow) serveIn(overflow, ring);
  else ring();
}
