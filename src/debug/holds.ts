/** Who holds each lock. */
import type { HoldMode } from "../runtime/hook.js";
import type { Goroutine } from "./records.js";
import type { Stack } from "./stack.js";

export interface Hold {
  readonly mode: HoldMode;
  /** Where the goroutine took the first of its holds. */
  readonly stack: Stack;
  count: number;
}

export class Holds {
  private readonly byLock = new WeakMap<object, Map<Goroutine, Hold>>();

  /** Oldest first. */
  of(lock: object): Map<Goroutine, Hold> {
    let holds = this.byLock.get(lock);
    if (holds === undefined) {
      holds = new Map();
      this.byLock.set(lock, holds);
    }
    return holds;
  }

  acquire(lock: object, goroutine: Goroutine, hold: Hold): void {
    const holds = this.of(lock);
    const earlier = holds.get(goroutine);
    if (earlier !== undefined) earlier.count += hold.count;
    else if (hold.count > 0) holds.set(goroutine, hold);
  }

  /** A release does not say whose hold it ends: the caller's own go first, then the oldest. */
  release(lock: object, caller: Goroutine, count: number): void {
    const holds = this.of(lock);
    for (let left = count; left > 0 && holds.size > 0; ) {
      const holder = holds.has(caller) ? caller : (holds.keys().next().value as Goroutine);
      const hold = holds.get(holder) as Hold;
      const released = Math.min(left, hold.count);
      left -= released;
      hold.count -= released;
      if (hold.count === 0) holds.delete(holder);
    }
  }
}
