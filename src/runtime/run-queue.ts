import { RingBuffer } from "./ring-buffer.js";

/** A goroutine that is ready to go on. */
export interface Runnable {
  /** Settles the promise it awaits. No user code runs before this returns. */
  resume(): void;
}

const LOCAL_SLOTS = 256;
/** Go's figure: rare enough that fresh work goes first, and prime so that no pattern locks in. */
const GLOBAL_TURN = 61;

/** A P's local run queue and the global one behind it. */
export class RunQueue {
  readonly local = new RingBuffer<Runnable>();
  readonly global = new RingBuffer<Runnable>();
  private tick = 0;

  get length(): number {
    return this.local.length + this.global.length;
  }

  /**
   * Go spills half of a full local queue, to take the global lock less often. With no lock to
   * save, spilling only the newcomer keeps a burst close to its order.
   */
  put(runnable: Runnable): void {
    (this.local.length < LOCAL_SLOTS ? this.local : this.global).push(runnable);
  }

  /** The next to run. The queues must not both be empty. */
  take(): Runnable {
    this.tick = (this.tick + 1) % GLOBAL_TURN;
    const fromGlobal = this.local.length === 0 || (this.tick === 0 && this.global.length > 0);
    return (fromGlobal ? this.global : this.local).shift();
  }
}
