import { waitKinds } from "../runtime/wait-queue.js";

/** The message of `main`'s `DeadlockError`. */
export function deadlockReport(): string {
  const blocked = waitKinds.filter((kind) => kind.parked > 0);
  const lines = blocked.map((kind) => `  ${kind.parked} blocked in ${kind.label}`);
  return ["all goroutines are asleep - deadlock!", ...lines].join("\n");
}
