/**
 * Keeps old work from starting a convoy at a lock or a slot. A fresh waiter that was served behind
 * old work would keep it for a whole round of the global queue, and pass the same on to the next.
 */
import { realNow } from "./event-loop.js";
import type { Flow } from "./flow.js";
import { hook } from "./hook.js";
import { current, currentFlow, global, serveIn } from "./scheduler.js";
import { noteQueueing } from "./slice.js";

/** The flow of a caller that is about to block. On a test's virtual clock there are none. */
export function homeFlow(): Flow | undefined {
  return hook?.clock() ? undefined : currentFlow();
}

/** Whether the caller is old work, and `home`, where a goroutine blocked, is still fresh. */
export function wouldDemote(home: Flow | undefined): home is Flow {
  return current?.heir === global && home?.old === false;
}

/** Has the waiters that `serve` wakes go on in `home`. */
export function serveAtHome(home: Flow, serve: () => void): void {
  noteQueueing(realNow());
  serveIn(home, serve);
}
