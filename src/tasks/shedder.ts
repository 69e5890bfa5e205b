/**
 * Decides which waiting tasks are not worth a slot, from the recent past of tasks with deadlines.
 * Without it an overloaded queue starts each task just before its deadline, and none finishes.
 *
 * Nothing is shed until waiting has cost some task its deadline. Then a hopeless task gives way to
 * any other, and one that might not finish gives way while the pool does not keep up.
 */
import type { Timing } from "./ticket.js";

const HISTORY = 100;
/** How much longer than the longest recent run the next may be. */
const MARGIN = 1.5;
/** At these odds against finishing, any other task is the better use of a slot. */
const HOPELESS_ODDS = 3;
/** With fewer others waiting, a slot might stand idle, which is worse than a doubtful task. */
const RESERVE = 4;
/** A task that has waited for this part of its time has been harmed by the queue. */
const LONG_WAIT = 0.25;
/** A pool keeps up while more than this part of its tasks find a free slot. */
const KEEPING_UP = 0.2;
/** A task that ends this far past its deadline did not stop for it. */
const OVERRUN = 1.05;

interface Run {
  readonly budget: number;
  readonly waited: number;
  readonly ms: number;
  /** Else it was cut short or failed, and would have needed at least as long. */
  readonly complete: boolean;
}

export class Shedder {
  private readonly runs: Run[] = [];
  private recorded = 0;
  /** The pool counts as overloaded until then. */
  private overloadedUntil = -Infinity;

  ended({ submittedAt, budget, startedAt }: Timing, now: number, failed: boolean): void {
    const waited = startedAt - submittedAt;
    this.runs[this.recorded++ % HISTORY] = {
      budget,
      waited,
      ms: now - startedAt,
      complete: !failed,
    };
    // A task that is too slow by itself says nothing of the queue.
    if (now - submittedAt >= budget && waited > budget * LONG_WAIT) this.lost(budget, now);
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
    let [unqueued, longest, tooLong, fitting, overran, outgrown] = [0, 0, 0, 0, 0, 0];
    for (const run of this.runs) {
      if (run.waited === 0) unqueued++;
      // Tasks that are given far more time are likely to be of another kind.
      if (run.budget > 2 * budget) continue;
      longest = Math.max(longest, run.ms);
      if (run.ms >= left) tooLong++;
      else if (run.complete) fitting++;
      if (run.waited + run.ms > run.budget * OVERRUN) overran++;
      else if (!run.complete && run.ms > run.budget / 2) outgrown++;
    }
    if (tooLong > HOPELESS_ODDS * fitting) return true;
    if (others < RESERVE || unqueued > this.runs.length * KEEPING_UP) return false;
    // A late start costs most where tasks ignore their deadline. It costs least where the long ones
    // are cut short however soon they start, and would only hold their slots for longer.
    const tolerableWait = overran > 0 ? LONG_WAIT / 2 : outgrown > 2 ? LONG_WAIT * 2 : LONG_WAIT;
    return left < MARGIN * longest && waited > budget * tolerableWait;
  }
}
