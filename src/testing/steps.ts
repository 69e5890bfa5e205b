/**
 * A test runs in steps. Each resumes one call or `await`, or fires one timer, and lasts until the
 * microtask queue is empty.
 */
import type { Goroutine } from "../debug/records.js";
import { Stack } from "../debug/stack.js";
import { ignore } from "../runtime/failures.js";
import { mix, seededRandom } from "./random.js";

/** In the everyday order, which is that of plain Node where it can be, earlier kinds go first. */
const KINDS = ["early timer", "await", "call", "timer"] as const;

/** Steps that follow from one another, as those of one `async` call do. Only its identity counts. */
export type Strand = object;

export class Step {
  run: () => void = ignore;
  /** False once it must not run after all, like a timer that has been cleared. */
  live: () => boolean = () => true;
  strand: Strand | undefined = undefined;
  /** The position in its file of the `await` that waits for it, if that is known. */
  site: number | undefined = undefined;
  /** The step at which its strand next stopped. */
  sequel: Step | undefined = undefined;
  /** The id of the step during which it was made. */
  madeIn = 0;
  /** How many steps had been offered before it, and how many taken by then. */
  arrival = 0;
  offeredAt = 0;
  takenAt = Infinity;

  /**
   * @param id Made of the id of the step that led to it, so it is the same in another order.
   * @param stack Where it stopped or was set; only in a run that is to be described.
   */
  constructor(
    readonly kind: (typeof KINDS)[number],
    readonly id: number,
    readonly goroutine: Goroutine,
    readonly stack: Stack | undefined,
    readonly starts = false,
  ) {}

  get isTimer(): boolean {
    return this.kind === "timer" || this.kind === "early timer";
  }
}

export function comesFirstEveryday(a: Step, b: Step): boolean {
  return (KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind) || a.arrival - b.arrival) < 0;
}

/** The order in which a test's steps are taken. */
export interface Schedule {
  push(step: Step): void;
  /** The next to take, if any. Only early timers may be left out. */
  shift(): Step | undefined;
}

/** What a run did. */
export interface History {
  readonly offered: Step[];
  readonly taken: Step[];
}

/** Makes the steps of one run, and takes them in the order of its schedule. */
export class Steps {
  /** How many of each kind have been offered and not yet taken. */
  readonly ready = { "early timer": 0, await: 0, call: 0, timer: 0 };
  /** Calls and awaits that have not gone on yet, ready or not. */
  pending = 0;
  current: Step | undefined = undefined;
  private children = 0;
  private arrivals = 0;
  private draw: (() => number) | undefined = undefined;

  constructor(
    private readonly schedule: Schedule,
    private readonly history: History | undefined,
    public keepsStacks: boolean,
  ) {}

  create(kind: Step["kind"], goroutine: Goroutine): Step {
    const madeIn = this.current?.id ?? 0;
    const id = mix(madeIn, this.children++);
    const stack = this.keepsStacks ? new Stack() : undefined;
    const step = new Step(kind, id, goroutine, stack, goroutine.phase === "new");
    step.madeIn = madeIn;
    if (step.isTimer) return step;
    this.pending++;
    // The first stop in a step is the innermost, and so the one that carries on its work.
    this.continueStrand(step);
    return step;
  }

  offer(step: Step): void {
    // An outer `await` carries on the work of the function that has just returned to it.
    if (step.strand === undefined && !step.isTimer) this.continueStrand(step);
    step.strand ??= {};
    step.arrival = this.arrivals++;
    step.offeredAt = this.history?.taken.length ?? 0;
    this.history?.offered.push(step);
    this.ready[step.kind]++;
    this.schedule.push(step);
  }

  /** Picks the next step, which the caller must run unless it is no longer live. */
  next(): Step | undefined {
    const step = this.schedule.shift();
    if (step === undefined) return undefined;
    this.ready[step.kind]--;
    if (!step.live()) return step;
    if (!step.isTimer) this.pending--;
    if (this.history) step.takenAt = this.history.taken.push(step) - 1;
    this.current = step;
    this.children = 0;
    this.draw = undefined;
    return step;
  }

  /** Each step has a sequence of its own, so that it draws the same numbers in another order. */
  random(seed: number): number {
    this.draw ??= seededRandom(mix(this.current?.id ?? 0, seed));
    return this.draw();
  }

  private continueStrand(step: Step): void {
    const { current } = this;
    if (current?.goroutine !== step.goroutine || current.sequel || current.isTimer) return;
    current.sequel = step;
    step.strand = current.strand;
  }
}
