/**
 * Which threads exist, and which of them hold a P.
 *
 * - At most `procs` threads hold a P, and only those are given calls. The rest are spares.
 * - A P stays vacant until there is a call for it, so nothing starts or restarts without work.
 */
import { realNow } from "../../runtime/event-loop.js";
import { ThreadLostError } from "../errors.js";
import type { Settings } from "./settings.js";
import { Thread, type ThreadEnd, type ThreadEvents } from "./thread.js";

/** Milliseconds before starting a thread is tried again. */
const RETRY_AFTER = 1000;

export class Crew {
  /** Every thread that has not exited. */
  readonly threads = new Set<Thread>();
  holders: Thread[] = [];
  handoffs = 0;
  /** Why the last thread did not start. */
  private failure: Error | undefined = undefined;
  private failedAt = 0;
  /** The entry file has worked, or has only been slow. */
  private worthRetrying = false;

  constructor(
    private readonly settings: Settings,
    private readonly events: ThreadEvents,
  ) {}

  get vacancies(): number {
    return this.settings.procs - this.holders.length;
  }

  /** The error for calls that no thread will ever take, if that is how things stand. */
  get startFailure(): Error | undefined {
    return this.holders.length === 0 ? this.failure : undefined;
  }

  /** Gives a vacant P to a spare or to a new thread. False if there is neither. */
  hire(): boolean {
    const thread = this.bestSpare() ?? this.start();
    if (thread !== undefined) this.holders.push(thread);
    return thread !== undefined;
  }

  /** Takes the P from a thread that is away, unless no other thread could take it on. */
  handOff(thread: Thread): void {
    if (!this.holders.includes(thread) || !(this.mayStart() || this.bestSpare())) return;
    this.release(thread);
    this.handoffs++;
  }

  release(thread: Thread): void {
    this.holders = this.holders.filter((holder) => holder !== thread);
  }

  /** Takes the Ps beyond `procs` from the threads that have least to do, and returns those. */
  shed(): Thread[] {
    return this.holders.sort((a, b) => b.queue.load - a.queue.load).splice(this.settings.procs);
  }

  /** Ends idle spares while there are more threads than `maxThreads`, which follows `procs`. */
  trim(): void {
    if (this.threads.size <= this.settings.maxThreads) return;
    const living = [...this.threads].filter((thread) => thread.phase !== "ending");
    const idle = living.filter((one) => one.queue.load === 0 && !this.holders.includes(one));
    const surplus = Math.max(0, living.length - this.settings.maxThreads);
    for (const thread of idle.slice(0, surplus)) thread.quit();
  }

  /** Takes note of a thread that will run nothing more. */
  lose(thread: Thread, { fate, cause, slow }: ThreadEnd): void {
    const wanted = this.holders.includes(thread);
    this.release(thread);
    if (thread.served || slow) this.worthRetrying = true;
    if (!thread.served && wanted)
      this.failToStart(`the thread ${fate} before it could serve()`, cause);
  }

  private bestSpare(): Thread | undefined {
    let best: Thread | undefined;
    for (const thread of this.threads) {
      if (thread.phase === "ending" || thread.away || this.holders.includes(thread)) continue;
      if (best === undefined || thread.queue.load < best.queue.load) best = thread;
    }
    return best;
  }

  private mayStart(): boolean {
    if (this.failure !== undefined && realNow() - this.failedAt >= RETRY_AFTER) {
      this.worthRetrying ||= [...this.threads].some((thread) => thread.served);
      if (this.worthRetrying) this.failure = undefined;
    }
    return this.failure === undefined && this.threads.size < this.settings.maxThreads;
  }

  private start(): Thread | undefined {
    if (!this.mayStart()) return undefined;
    try {
      const thread = new Thread(this.settings, this.events);
      this.threads.add(thread);
      return thread;
    } catch (error) {
      this.failToStart(String(error), error);
      return undefined;
    }
  }

  /** Starts no more threads, for a while or for good. */
  failToStart(why: string, cause: unknown): void {
    const message = `cannot start a thread from ${this.settings.entry}: ${why}`;
    this.failure ??= new ThreadLostError(message, cause === undefined ? undefined : { cause });
    this.failedAt = realNow();
  }
}
