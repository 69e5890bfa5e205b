import { enlist } from "./go.js";
import { RingBuffer } from "./ring-buffer.js";
import type { Runnable } from "./run-queue.js";
import { schedule, spendCredit } from "./scheduler.js";
import type { Wait } from "./wait.js";

/**
 * Starts goroutines in the order given. The run queues keep no order, so the lane stands in them
 * once for each goroutine, and whichever of its turns comes first starts the oldest.
 */
export class Lane implements Runnable {
  private readonly starts = new RingBuffer<Wait>();

  launch(start: Wait): void {
    this.starts.push(enlist(start));
    schedule(this);
  }

  /** For a goroutine that takes the place of one that has just ended, and so may use its credit. */
  launchNext(start: Wait): void {
    if (this.starts.length === 0 && spendCredit()) enlist(start).resume();
    else this.launch(start);
  }

  resume(): void {
    this.starts.shift().resume();
  }
}
