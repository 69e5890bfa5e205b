/** The order in which a test's runnable goroutines go on. */
import { RingBuffer } from "../runtime/ring-buffer.js";
import type { Runnable } from "../runtime/run-queue.js";
import { Heap } from "./heap.js";
import { seededRandom } from "./random.js";

export interface Schedule {
  readonly length: number;
  /** `owner` is the goroutine, or whatever else should keep one priority from turn to turn. */
  push(runnable: Runnable, owner: object): void;
  /** The next to run. The schedule must not be empty. */
  shift(): Runnable;
}

/** First come, first served. */
export function everydaySchedule(): Schedule {
  return new RingBuffer<Runnable>();
}

/**
 * The chance that a goroutine's priority changes at a scheduling point; each run draws one. At 1,
 * every step gets a fresh priority, as in partial order sampling (POS), which suits races that need
 * several switches close together. The others are like probabilistic concurrency testing (PCT): a
 * goroutine stays ahead, or behind, for many steps. Never 0, so that a polling loop ends.
 */
const CHANGE_CHANCES = [1, 1, 1 / 4, 1 / 16, 1 / 64, 1 / 256];

interface Turn {
  readonly runnable: Runnable;
  readonly priority: number;
  /** Orders the calls of one goroutine. */
  readonly tieBreak: number;
}

/** Always runs the goroutine with the highest of some random priorities. */
export class RandomSchedule implements Schedule {
  private readonly random: () => number;
  private readonly changeChance: number;
  private readonly priorities = new WeakMap<object, number>();
  private readonly turns = new Heap<Turn>(
    (a, b) => (a.priority - b.priority || a.tieBreak - b.tieBreak) > 0,
  );
  /** First priorities lie between 0 and 1, and each demotion goes below all before it. */
  private lowest = 0;

  constructor(seed: number) {
    this.random = seededRandom(seed, "schedule");
    this.changeChance = CHANGE_CHANCES[Math.floor(this.random() * CHANGE_CHANCES.length)] as number;
  }

  get length(): number {
    return this.turns.length;
  }

  push(runnable: Runnable, owner: object): void {
    let priority = this.priorities.get(owner);
    if (priority === undefined || this.changeChance === 1) priority = this.random();
    else if (this.random() < this.changeChance) priority = --this.lowest;
    this.priorities.set(owner, priority);
    this.turns.push({ runnable, priority, tieBreak: this.random() });
  }

  shift(): Runnable {
    return this.turns.shift().runnable;
  }
}
