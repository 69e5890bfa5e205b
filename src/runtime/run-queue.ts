import { RingBuffer } from "./ring-buffer.js";

/** A goroutine that is ready to go on. */
export interface Runnable {
  /** Settles the promise it awaits. No user code runs before this returns. */
  resume(): void;
}

/** Milliseconds for which work keeps its place ahead of the global queue: Go's time slice. */
export const TENURE = 10;
/** Go's figure: the steps after which a flow that has work may have to give way. */
const STEPS_IN_A_ROW = 61;

/** The most milliseconds that a share may make up for in one slice, while I/O waits. */
const MAX_OWED = 2;

/** A part of the thread. Of those that have work, the one that is least far along goes next. */
class Share {
  progress = 0;

  constructor(readonly weight: number) {}

  catchUp(progress: number): void {
    if (this.progress < progress) this.progress = progress;
  }
}

/** What I/O and timers started or woke in one turn of the event loop, and all that follows from it. */
class Flow {
  readonly runnables = new RingBuffer<Runnable>();
  /** How many scheduling points it may pass before the clock is read. New work is of unknown weight. */
  batch = 1;
  /** Takes what its goroutines start or wake. */
  heir: Flow = this;

  /** @param used Milliseconds that it has had the thread. */
  constructor(
    public share: Share,
    public used = 0,
  ) {}

  get length(): number {
    return this.runnables.length;
  }

  get old(): boolean {
    return this.used >= TENURE;
  }
}

/**
 * A P's run queues. The local one is a ring of flows, so that a burst holds up a request no more
 * than one goroutine would. The global one is served in order.
 */
export class RunQueue {
  /** Of the arrivals, and of whatever else the event loop does. Neither waits to be picked. */
  private readonly arriving = new Share(3);
  private readonly local = new Share(3);
  /** The flow of this turn of the event loop. */
  arrivals = new Flow(this.arriving);
  /** Flows of earlier turns that still had work when they last ran. */
  unfinished: Flow[] = [];
  readonly global = new Flow(new Share(1), TENURE);
  /** Old goroutines that fill each slice they get. Among the others they would leave those one step a slice. */
  readonly hogs = Object.assign(new Flow(new Share(1), TENURE), { heir: this.global });
  /** The flow of the code that is running. */
  current = this.arrivals;
  private stepsInARow = 0;
  private splitThisTurn = false;

  get localLength(): number {
    let length = this.arrivals.length;
    for (const flow of this.unfinished) length += flow.length;
    return length;
  }

  get length(): number {
    return this.localLength + this.global.length + this.hogs.length;
  }

  /** Milliseconds by which the current flow lags the arrivals, beyond what one pause explains. */
  get owed(): number {
    const { progress, weight } = this.current.share;
    return Math.min((this.arriving.progress - progress - MAX_OWED) * weight, MAX_OWED);
  }

  /** Charges the arrivals for `ms` that the event loop spent outside any stint. */
  chargeOutside(ms: number): void {
    this.advance(this.arriving, ms);
  }

  /** Charges the current flow for `ms` of the thread. */
  charge(steps: number, ms: number): void {
    const { current, global } = this;
    const { share, old } = current;
    this.advance(share, ms);
    this.stepsInARow += steps;
    current.used += ms;
    if (old || !current.old) return;
    while (current.length > 0) global.runnables.push(current.runnables.shift());
    if (current === this.arrivals) this.arrivals = new Flow(share);
    this.current = global;
  }

  /** Makes current the flow whose turn it is. */
  pick(): void {
    const { current } = this;
    let best = current.length > 0 ? current : undefined;
    if (best !== undefined && this.stepsInARow < STEPS_IN_A_ROW) return;
    this.stepsInARow = 0;
    for (const flow of [this.unfinished.find(hasWork), this.arrivals, this.global, this.hogs]) {
      if (!flow?.length) continue;
      if (best === undefined || flow.share.progress < best.share.progress) best = flow;
    }
    this.current = best ?? current;
    if (best?.share !== this.local) return;
    this.unfinished.push(...this.unfinished.splice(this.unfinished.indexOf(best), 1));
  }

  /**
   * Whatever runs next comes from the event loop. Arrivals that have work left are set apart, so
   * that a request does not queue behind a burst; once a turn, or a crowd would be many flows.
   */
  endStint(): void {
    if (this.arrivals.length > 0 && !this.splitThisTurn) {
      this.renewArrivals();
      this.splitThisTurn = true;
    }
    this.current = this.arrivals;
  }

  beginTurn(): void {
    this.renewArrivals();
    if (this.unfinished.length > 0) this.unfinished = this.unfinished.filter(hasWork);
    this.splitThisTurn = false;
    this.stepsInARow = 0;
  }

  private renewArrivals(): void {
    this.arrivals.share = this.local;
    if (this.arrivals.length > 0) this.unfinished.push(this.arrivals);
    this.current = this.arrivals = new Flow(this.arriving);
  }

  private advance(running: Share, ms: number): void {
    const { arriving, local, global, hogs } = this;
    running.progress += ms / running.weight;
    let least = running.progress;
    if (this.unfinished.some(hasWork)) least = Math.min(least, local.progress);
    if (global.length > 0) least = Math.min(least, global.share.progress);
    if (hogs.length > 0) least = Math.min(least, hogs.share.progress);
    // A share that has no work saves nothing up.
    local.catchUp(least);
    global.share.catchUp(least);
    hogs.share.catchUp(least);
    arriving.catchUp(least);
    arriving.progress = Math.min(arriving.progress, least + 2 * MAX_OWED);
  }
}

function hasWork(flow: Flow): boolean {
  return flow.length > 0;
}
