/**
 * Decides which waiting tasks are not worth a slot, from the recent past of tasks with deadlines.
 * Without it an overloaded queue starts each task just before its deadline, and none finishes.
 */
import type { Timing } from "./ticket.js";

const HISTORY = 100;
/** How much longer than the longest recent run the next may be. */
const MARGIN = 1.5;
/** With fewer others waiting, a slot might stand idle, which is worse than a doubtful task. */
const RESERVE = 4;
/** A task that has waited for this part of its time has been harmed by the queue. */
const LONG_WAIT = 1 / 4;

interface Run {
  readonly budget: number;
  readonly ms: number;
  /** Else it was cut short or failed, and would have needed at least as long. */
  readonly complete: boolean;
}

export class Shedder {
  private readonly runs: Run[] = [];
  private recorded = 0;
  /** The pool counts as overloaded until then. */
  private overloadedUntil = -Infinity;

  ended(
    { submittedAt, budget, startedAt = submittedAt }: Timing,
    now: number,
    failed: boolean,
  ): void {
    this.runs[this.recorded++ % HISTORY] = { budget, ms: now - startedAt, complete: !failed };
    const missed = now - submittedAt >= budget;
    // A task that is too slow by itself says nothing of the queue.
    if (missed && startedAt - submittedAt > budget * LONG_WAIT) this.lost(budget, now);
  }

  stoppedWaiting({ submittedAt, budget }: Timing, now: number): void {
    if (now - submittedAt >= budget) this.lost(budget, now);
  }

  /** A task with this budget has missed its deadline because it had to wait, or has been shed. */
  lost(budget: number, now: number): void {
    this.overloadedUntil = Math.max(this.overloadedUntil, now + budget);
  }

  /** @param others How many other tasks could use the slot. */
  shouldShed({ submittedAt, budget }: Timing, now: number, others: number): boolean {
    if (others === 0 || budget === Infinity || now >= this.overloadedUntil) return false;
    const waited = now - submittedAt;
    const left = budget - waited;
    let longest = 0;
    let fitting = 0;
    let tooLong = 0;
    for (const run of this.runs) {
      // Tasks that are given far more time are likely to be of another kind.
      if (run.budget > 2 * budget) continue;
      longest = Math.max(longest, run.ms);
      if (run.ms >= left) tooLong++;
      else if (run.complete) fitting++;
    }
    const hopeless = tooLong > 3 * fitting;
    const doubtful = left < MARGIN * longest && waited > budget * LONG_WAIT;
    return hopeless || (doubtful && others >= RESERVE);
  }
}
