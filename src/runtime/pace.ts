/** What the scheduler learns from the clock: whether the thread is loaded, and how far to trust it. */

/** Milliseconds between turns of the event loop under load. A turn costs a few per cent of that. */
export const SHORT_SLICE = 0.1;
/** A request in flight waits out a slice at each step, so for this many turns slices are shorter. */
const BRISK_TURNS = 16;
/** Microtasks that a goroutine is given to get to work that comes late. Together they cost 8 µs. */
export const PATIENCE = 128;
/** Scheduling points between clock readings. More would save little and overshoot the slice. */
export const MAX_BATCH = 32;
/** Milliseconds that a batch should take. */
export const BATCH_TIME = 0.025;
/** Milliseconds of long work that make a thread loaded. */
const LONG = 8;
/** Few garbage collections take more milliseconds than this. */
const LONGEST_PAUSE = 16;
/** Load fades over this many milliseconds, so that bursts which take over 8% of the time add up. */
const LOAD_MEMORY = 100;
/** How many times as long as it lasted an overshoot is guarded against. Guarding triples a step's cost. */
const WARINESS = 5;

export class Pace {
  /** When the batch began. */
  readAt = 0;
  /** Milliseconds of work, fading, by flows that had already outlasted a short slice. */
  private load = 0;
  /** Milliseconds of quick steps still to be taken one at a time. */
  private wariness = 0;
  /** Steps for which another slow batch would be no coincidence. */
  private suspicion = 0;
  /** Quick steps for which goroutines are still expected to do their work late. */
  private lateSteps = 0;
  /** Turns that are still to come at the brisk pace. */
  private briskTurns = 0;

  get loaded(): boolean {
    return this.load > LONG;
  }

  /** Whether steps have lately turned out far slower than the ones before them. */
  get wary(): boolean {
    return this.wariness > 0 || this.expectsLateWork;
  }

  /** Whether goroutines have lately done their work many microtasks after they were resumed. */
  get expectsLateWork(): boolean {
    return this.lateSteps > 0;
  }

  /** A stint went on for `ms` after the dispatcher's last look. The guard costs about as much. */
  overran(ms: number): void {
    if (ms > LONGEST_PAUSE) this.lateSteps = Math.min(ms, LOAD_MEMORY) * PATIENCE;
  }

  /** The event loop has turned. `answered` if I/O brought work, and that is waiting for I/O again. */
  turned(answered: boolean): void {
    this.briskTurns = answered ? BRISK_TURNS : Math.max(0, this.briskTurns - 1);
  }

  /** The length of a slice under load. */
  get shortSlice(): number {
    return this.briskTurns > 0 ? SHORT_SLICE / 5 : SHORT_SLICE;
  }

  /** Gives the milliseconds since the last reading, and lets the load fade by them. */
  read(now: number): number {
    const elapsed = now - this.readAt;
    this.readAt = now;
    this.load /= 1 + elapsed / LOAD_MEMORY;
    return elapsed;
  }

  /** Counts `ms` of work by a flow that has now had `used`. It was `divisible` if it offered to yield. */
  addLoad(ms: number, used: number, divisible: boolean): void {
    // One slow step is no load, and short slices would not help with it.
    const work = Math.max(0, Math.min(ms, used - SHORT_SLICE, divisible ? ms : LONG / 4));
    // Capped, so that a thread is quiet again soon after any load.
    this.load = Math.min(this.load + work, 2 * LONG);
  }

  /** Learns from a batch in which `steps` took `ms`. */
  learn(steps: number, ms: number): void {
    // One slow batch may be a garbage collection, unless it is long. Two close together are not.
    const slow = ms > 5 * SHORT_SLICE;
    const alarming = ms > LONGEST_PAUSE || (slow && this.suspicion > 0);
    const wariness = alarming ? this.wariness + ms * WARINESS : this.wariness - ms;
    this.wariness = Math.max(0, Math.min(wariness, LOAD_MEMORY * WARINESS));
    if (!slow && this.lateSteps > 0) this.lateSteps -= steps;
    this.suspicion = slow ? 8 * MAX_BATCH : Math.max(0, this.suspicion - steps);
  }

  /** The size to follow a batch of `size` in which `steps` took `ms`. */
  nextBatch(size: number, steps: number, ms: number): number {
    const fitting = (steps * BATCH_TIME) / ms;
    // Doubling would overshoot, because a goroutine's work may come some microtasks after its turn.
    return Math.max(1, Math.min(fitting, size + 1 + (size >> 2), MAX_BATCH)) | 0;
  }
}
