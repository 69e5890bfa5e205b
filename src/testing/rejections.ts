import { runInThisContext } from "node:vm";
import type { Cleanup } from "./cleanup.js";

/**
 * Sends unhandled rejections to `report`, and not to the test runner, which could not say under
 * which seed they happened.
 */
export function takeUnhandledRejections(report: (error: unknown) => void, cleanup: Cleanup): void {
  // Jest gives each test file a copy of `process`, on which no event arrives.
  const host: NodeJS.EventEmitter = runInThisContext("process");
  const event = "unhandledRejection";
  const others = host.rawListeners(event) as (() => void)[];
  host.removeAllListeners(event).on(event, report);
  cleanup.defer(() => {
    host.off(event, report);
    for (const listener of others.reverse()) host.prependListener(event, listener);
  });
}
