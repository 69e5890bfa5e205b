/**
 * Decides which waiting tasks are not worth a slot, from the recent past of tasks with deadlines.
 * Without it an overloaded queue starts each task just before its deadline, and none finishes.
 *
 * Nothing is shed until waiting has cost some task its deadline. Then a hopeless task gives way to
 * any other, and one that might not finish gives way while there is plainly more work than the
 * slots can do.
 */
import type { Timing } from "./ticket.js";

const HISTORY = 100;
/** How much longer than the longest recent run the next may be. */
const MARGIN = 1.5;
/** At these odds against finishing, any other task is the better use of a slot. */
const HOPELESS_ODDS = 3;
/** With fewer others waiting, a slot might stand idle, which is worse than a doubtful task. */
const RESERVE = 4;
/** With fewer tasks lost or waiting, a queue is more likely bad luck than overload. */
const EXCESS = 20;
/** What is left of a loss after each run. So losses reach `EXCESS` at one for every five runs. */
const FADING = 0.99;
/** A pause in the arrivals is expected to go on for this many times as long as it has lasted. */
const LULL = 3;
/** A task that has waited for this part of its time has been harmed by the queue. */
const LONG_WAIT = 0.25;
/** A pool keeps up while more than this part of its tasks find a free slot. */
const KEEPING_UP = 0.125;
/** A task that ends this far past its deadline did not stop for it. */
const OVERRUN = 1.05;

/** With fewer runs than this, a kind or a busy spell is too little to go by. */
const SAMPLE = 8;

/** Tasks of one key and priority. One tenant's slow backend says nothing of another's. */
interface Kind {
  readonly key: unknown;
  readonly priority: number;
  /** How many of the runs are its. */
  count: number;
}

interface Run {
  readonly kind: Kind;
  readonly budget: number;
  readonly waited: number;
  readonly ms: number;
  /** Else it was cut short or failed, and would have needed at least as long. */
  readonly complete: boolean;
}

export class Shedder {
  /** Oldest first. */
  private readonly runs: Run[] = [];
  /** The pool counts as overloaded until then. */
  private overloadedUntil = -Infinity;
  /** How many tasks waiting has lately cost. */
  private losses = 0;
  private lastSubmittedAt = 0;

  /** @param capsKeys A key may then be overloaded while the pool has free slots for others. */
  constructor(private readonly capsKeys: boolean) {}

  submitted(now: number): void {
    this.lastSubmittedAt = now;
  }

  ended(timing: Timing, now: number, failed: boolean): void {
    const { submittedAt, budget, startedAt, key, priority } = timing;
    const waited = startedAt - submittedAt;
    const kind = this.kindOf(timing) ?? { key, priority, count: 0 };
    kind.count++;
    this.losses *= FADING;
    if (this.runs.length === HISTORY) this.forgetOne();
    this.runs.push({ kind, budget, waited, ms: now - startedAt, complete: !failed });
    // A task that is too slow by itself says nothing of the queue.
    if (now - submittedAt >= budget && waited > budget * LONG_WAIT) this.lost(budget, now);
  }

  stoppedWaiting({ submittedAt, budget }: Timing, now: number): void {
    if (now - submittedAt >= budget) this.lost(budget, now);
  }

  /** A task with this budget has missed its deadline because it had to wait, or has been shed. */
  lost(budget: number, now: number): void {
    this.losses = Math.min(this.losses + 1, 2 * EXCESS);
    this.overloadedUntil = Math.max(this.overloadedUntil, now + budget);
  }

  /** @param others How many other tasks could use the slot, which is one of `size`. */
  shouldShed(timing: Timing, now: number, others: number, size: number): boolean {
    const { submittedAt, budget } = timing;
    if (others === 0 || budget === Infinity || now >= this.overloadedUntil) return false;
    const waited = now - submittedAt;
    const left = budget - waited;
    const like = this.runsLike(timing);
    const keepsUp = like.filter((run) => run.waited === 0).length > like.length * KEEPING_UP;
    // What came before this busy spell began may have met quite another backend.
    const spellBegan = like.findIndex((run, index) => index >= SAMPLE && run.waited === 0);
    const sample = spellBegan < 0 ? like : like.slice(0, spellBegan);
    let [total, longest, tooLong, fitting, overran, outgrown] = [0, 0, 0, 0, 0, 0];
    for (const run of sample) {
      total += run.ms;
      longest = Math.max(longest, run.ms);
      if (run.ms >= left) tooLong++;
      else if (run.complete) fitting++;
      if (run.waited + run.ms > run.budget * OVERRUN) overran++;
      else if (!run.complete && run.ms > run.budget / 2) outgrown++;
    }
    if (tooLong > 0 && fitting === 0) return true;
    if (keepsUp || others + this.losses < EXCESS) return false;
    // After a burst, the others must keep the slots busy until the next, which may be long in coming.
    const lull = Math.min(LULL * (now - this.lastSubmittedAt), left);
    if ((others * total) / sample.length < size * lull) return false;
    if (tooLong > HOPELESS_ODDS * fitting) return true;
    // A late start costs most where tasks ignore their deadline. It costs least where the long ones
    // are cut short however soon they start, and would only hold their slots for longer.
    const tolerableWait = overran > 0 ? LONG_WAIT / 2 : outgrown > 2 ? LONG_WAIT * 2 : LONG_WAIT;
    return others >= RESERVE && left < MARGIN * longest && waited > budget * tolerableWait;
  }

  /** Nothing runs or waits. Unless that is a lull in an overload, the keys are let go. */
  emptied(now: number): void {
    if (now >= this.overloadedUntil) this.runs.length = 0;
  }

  /** A frequent kind gives way first, or quick tasks would crowd out the runs of slow ones. */
  private forgetOne(): void {
    const frequent = this.runs.findIndex(({ kind }) => kind.count > HISTORY / 3);
    for (const { kind } of this.runs.splice(Math.max(frequent, 0), 1)) kind.count--;
  }

  private kindOf({ key, priority }: Timing): Kind | undefined {
    const same = ({ kind }: Run): boolean => Object.is(kind.key, key) && kind.priority === priority;
    return this.runs.find(same)?.kind;
  }

  /** Newest first. Kinds that have few runs are judged together, as when each user is a key. */
  private runsLike(timing: Timing): Run[] {
    const own = this.kindOf(timing);
    const rare = own === undefined || own.count < SAMPLE;
    const related = ({ kind, waited }: Run): boolean =>
      rare ? kind.count < SAMPLE && (waited > 0 || !this.capsKeys) : kind === own;
    // Tasks that are given far more time are likely to be of another sort.
    return this.runs.filter((run) => related(run) && run.budget <= 2 * timing.budget).reverse();
  }
}
