import { RingBuffer } from "./ring-buffer.js";

/** A goroutine that is ready to go on. */
export interface Runnable {
  /** Settles the promise it awaits. No user code runs before this returns. */
  resume(): void;
}

/** Milliseconds for which work keeps its place ahead of the global queue: Go's time slice. */
export const TENURE = 10;
/** How many times as long as the global queue the local one runs, while both have work. */
const LOCAL_WEIGHT = 3;

/** What I/O and timers started or woke in one turn of the event loop, and all that follows from it. */
export class Flow extends RingBuffer<Runnable> {
  /** Milliseconds that it has had the thread. */
  used = 0;
  /** How many scheduling points it may pass before the clock is read. New work is of unknown weight. */
  batch = 1;
}

/**
 * A P's run queues. The local one is a ring of flows, so that a burst holds up a request no more
 * than one goroutine would. The global one is a single flow, served in order.
 */
export class RunQueue {
  /** The flow of this turn of the event loop. */
  arrivals = new Flow();
  readonly global = new Flow();
  /** The flow of the code that is running: whatever that starts or wakes joins it. */
  current = this.arrivals;
  /** Flows of earlier turns that still had work when they last ran. */
  readonly unfinished: Flow[] = [];
  /** Milliseconds that the global queue is owed, or if negative the local one. */
  private debt = 0;

  get length(): number {
    let length = this.arrivals.length + this.global.length;
    for (const flow of this.unfinished) length += flow.length;
    return length;
  }

  get hasWork(): boolean {
    return this.global.length > 0 || this.nextLocal() !== undefined;
  }

  /** Charges the current flow for `ms` of the thread. */
  charge(ms: number): void {
    const { current, global } = this;
    current.used += ms;
    if (current === global) {
      this.debt = this.nextLocal() === undefined ? 0 : this.debt - ms * LOCAL_WEIGHT;
      return;
    }
    this.debt = global.length === 0 ? 0 : this.debt + ms;
    if (current.used < TENURE) return;
    while (current.length > 0) global.push(current.shift());
    if (current === this.arrivals) this.arrivals = new Flow();
    this.current = global;
  }

  /** Makes current the flow whose turn it is, if any has work. */
  pick(): void {
    const local = this.nextLocal();
    if (this.global.length > 0 && (local === undefined || this.debt > 0))
      this.current = this.global;
    else if (local !== undefined) this.current = local;
  }

  /** Puts the flow that ran last behind the others, and this turn's arrivals ahead of them. */
  rotate(): void {
    const { unfinished, arrivals } = this;
    if (unfinished.length > 1) unfinished.push(unfinished.shift() as Flow);
    if (arrivals.length > 0) unfinished.unshift(arrivals);
    this.current = this.arrivals = new Flow();
  }

  private nextLocal(): Flow | undefined {
    const { unfinished, arrivals } = this;
    if (arrivals.length > 0) return arrivals;
    // The current flow may be running on credit, with nothing queued.
    while (unfinished[0]?.length === 0 && unfinished[0] !== this.current) unfinished.shift();
    return unfinished.find(hasWork);
  }
}

function hasWork(flow: Flow): boolean {
  return flow.length > 0;
}
