/** Keeps old work from holding up a request that waits for the same lock. Each waiter's key is its flow. */

import { serveAtHome, wouldDemote } from "../runtime/convoy.js";
import type { Flow } from "../runtime/flow.js";
import { wake } from "../runtime/wait.js";
import type { Waiter } from "../runtime/wait-queue.js";
import type { Guard } from "./guard.js";

/** The flow in which to serve the head of a queue. A fresh waiter at the back lends it its own. */
export function homeOf(head: Waiter | undefined): Flow | undefined {
  const own = head?.key as Flow | undefined;
  return own?.old ? (head?.previous.key as Flow | undefined) : own;
}

export function handOver(head: Waiter, guard: Guard): void {
  const home = homeOf(head);
  if (wouldDemote(home)) serveAtHome(home, wake.bind(undefined, head, guard));
  else wake(head, guard);
}
