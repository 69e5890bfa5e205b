import { RingBuffer } from "./ring-buffer.js";

/** A goroutine that is ready to go on. */
export interface Runnable {
  /** Settles the promise it awaits. No user code runs before this returns. */
  resume(): void;
}

/** Milliseconds for which work keeps its place ahead of the global queue: Go's time slice. */
export const TENURE = 10;

/** A run queue, and the account of the time that its goroutines have had. */
export class Flow {
  readonly queue = new RingBuffer<Runnable>();
  /** Takes what its goroutines start or wake. */
  readonly heir: Flow;
  /** Milliseconds that it has had the thread. */
  used = 0;
  /** Its slice is spent once `used` gets here. */
  until = 0;
  /** When the clock was last read for it. */
  readAt = 0;
  /** How many scheduling points it may pass between readings. New work is of unknown weight. */
  batch = 1;

  /** @param tenure It is old once `used` gets here. */
  constructor(
    public tenure: number,
    heir?: Flow,
  ) {
    this.heir = heir ?? this;
  }

  get old(): boolean {
    return this.used >= this.tenure;
  }

  get spent(): boolean {
    return this.used >= this.until;
  }

  takeOver({ queue }: Flow): void {
    while (queue.length > 0) this.queue.push(queue.shift());
  }
}
