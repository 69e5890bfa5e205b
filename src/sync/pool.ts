import { checkFunction, checkLimit, checkOptions } from "../runtime/arguments.js";
import { currentClock, UnrefAlarm } from "../runtime/clock.js";

/** Long enough to bridge a lull in traffic, short enough that a spike's memory comes back. */
const IDLE_MS = 10_000;

/** Options for a {@link Pool}. */
export interface PoolOptions<T> {
  /** Clears an object when it is put back. */
  reset?: ((item: T) => void) | undefined;
  /** How many idle objects are kept; 1024 by default. */
  max?: number | undefined;
}

/**
 * Keeps objects for reuse, like Go's `sync.Pool`. Those idle for 10 s are dropped without notice,
 * so it suits buffers, not connections. It does not hold the process open.
 */
export class Pool<T> {
  readonly #create: () => T;
  readonly #reset: ((item: T) => void) | undefined;
  readonly #max: number;
  /** Oldest first. */
  readonly #idle: { item: T; dropAt: number }[] = [];
  #alarm: UnrefAlarm | undefined;

  /** @param create Makes an object when none is idle. */
  constructor(create: () => T, options: PoolOptions<T> = {}) {
    checkFunction("create", create);
    checkOptions(options, ["reset", "max"]);
    const { reset, max = 1024 } = options;
    if (reset !== undefined) checkFunction("reset", reset);
    checkLimit("max", max, 0);
    this.#create = create;
    this.#reset = reset;
    this.#max = max;
  }

  /** The object put back last, or else a new one. */
  get(): T {
    const idle = this.#idle.pop();
    return idle ? idle.item : this.#create();
  }

  /** Resets `item` and keeps it, if there is room. The caller must not use it afterwards. */
  put(item: T): void {
    this.#reset?.(item);
    const clock = currentClock();
    if (this.#alarm?.clock !== clock) {
      // Times read from one clock mean nothing on the next.
      this.#dropUntil(Infinity);
      this.#alarm?.clear();
      this.#alarm = new UnrefAlarm(clock, () => this.#sweep(clock.now()));
    }
    if (this.#idle.length >= this.#max) return;
    const now = clock.now();
    this.#idle.push({ item, dropAt: now + IDLE_MS });
    if (!this.#alarm.armed) this.#sweep(now);
  }

  #sweep(now: number): void {
    this.#dropUntil(now);
    const [oldest] = this.#idle;
    if (oldest) this.#alarm?.set(oldest.dropAt - now, now);
  }

  #dropUntil(time: number): void {
    const firstKept = this.#idle.findIndex(({ dropAt }) => dropAt > time);
    this.#idle.splice(0, firstKept < 0 ? Infinity : firstKept);
  }
}
