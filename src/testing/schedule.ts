/** The order in which a test's runnable goroutines go on. */

import { Heap } from "../runtime/heap.js";
import { RingBuffer } from "../runtime/ring-buffer.js";
import type { Runnable } from "../runtime/run-queue.js";
import { seededRandom } from "./random.js";

export interface Schedule {
  readonly length: number;
  /** `owner` is the goroutine, or whatever else should keep one priority from turn to turn. */
  push(runnable: Runnable, owner: object): void;
  /** The next to run. The schedule must not be empty. */
  shift(): Runnable;
}

/**
 * The chance that a goroutine's priority changes at a scheduling point; each run has one. At 1,
 * every step gets a fresh priority, as in partial order sampling (POS), which suits races that need
 * several switches close together. The others are like probabilistic concurrency testing (PCT): a
 * goroutine stays ahead, or behind, for many steps. Never 0, so that a polling loop ends.
 */
const CHANGE_CHANCES = [1, 1 / 4, 1 / 16, 1 / 64, 1 / 256];

interface Turn {
  readonly runnable: Runnable;
  readonly priority: number;
  /** Orders the calls of one goroutine. */
  readonly tieBreak: number;
}

/** Always runs the goroutine with the highest of some random priorities. */
class PrioritySchedule implements Schedule {
  private readonly priorities = new WeakMap<object, number>();
  private readonly turns = new Heap<Turn>(
    (a, b) => (a.priority - b.priority || a.tieBreak - b.tieBreak) > 0,
  );
  /** First priorities lie between 0 and 1, and each demotion goes below all before it. */
  private lowest = 0;

  constructor(
    private readonly random: () => number,
    private readonly changeChance: number,
  ) {}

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

/** Picks any goroutine with equal chance. Priorities seldom make two take strict turns; this does. */
class UniformSchedule implements Schedule {
  private readonly turns: Runnable[] = [];

  constructor(private readonly random: () => number) {}

  get length(): number {
    return this.turns.length;
  }

  push(runnable: Runnable): void {
    this.turns.push(runnable);
  }

  shift(): Runnable {
    const { turns } = this;
    const index = Math.floor(this.random() * turns.length);
    const picked = turns[index] as Runnable;
    turns[index] = turns.at(-1) as Runnable;
    turns.pop();
    return picked;
  }
}

/** Without a seed it is first come, first served. Seeds in a row take the strategies in turn. */
export function scheduleFor(seed: number | undefined): Schedule {
  if (seed === undefined) return new RingBuffer<Runnable>();
  const random = seededRandom(seed, "schedule");
  const chance = CHANGE_CHANCES[seed % (CHANGE_CHANCES.length + 1)];
  return chance === undefined ? new UniformSchedule(random) : new PrioritySchedule(random, chance);
}
