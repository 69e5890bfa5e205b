/**
 * Keeps a crowd of sleepers from holding up requests. They would fill the flows of each turn before
 * I/O is polled, so those for which there is no time go to one flow of their own, in order.
 */
import { Flow, TENURE } from "../runtime/flow.js";
import { hook } from "../runtime/hook.js";
import { arrivalsAreSpent, serveIn } from "../runtime/scheduler.js";

let overflow: Flow | undefined;

/** Calls `ring`, which wakes the goroutines of a timer that is due. */
export function ringFairly(ring: () => void): void {
  if (!overflow?.queue.length) {
    overflow = arrivalsAreSpent() && !hook?.clock() ? new Flow(TENURE) : undefined;
  }
  if (overflow === undefined) ring();
  else serveIn(overflow, ring);
}
