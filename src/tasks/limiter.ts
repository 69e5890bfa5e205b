import { tooLate } from "../context/scope.js";
import { badNumber, checkDelay, checkInteger } from "../runtime/arguments.js";
import { type Ctx, liveSource } from "../runtime/cancellation.js";
import { Alarm, currentClock } from "../runtime/clock.js";
import { type CancelSource, fail, proceed, refuse, Wait, wakeInTurn } from "../runtime/wait.js";
import { type Sleeper, type Waiter, WaitQueue, waitKind } from "../runtime/wait-queue.js";
import type { Allowance } from "./allowance.js";

const TAKING = waitKind("RateLimiter.take");

/** Each place holds a number of tokens, and has its call's `ctx` as its key. */
class Takers extends WaitQueue<number> {
  wanted = 0;

  override add(
    wait: Sleeper,
    n: number,
    key: unknown,
    sibling: Waiter | undefined,
  ): Waiter<number> {
    this.wanted += n;
    return super.add(wait, n, key, sibling);
  }

  override remove(waiter: Waiter<number>): void {
    this.wanted -= waiter.value;
    super.remove(waiter);
  }
}

function deadlineError(source: CancelSource | undefined, wait: number): Error | undefined {
  const left = source?.timeLeft() ?? Infinity;
  if (source === undefined || left === Infinity || wait < left) return undefined;
  return tooLate(source, `rate limit: a wait of ${Math.ceil(wait)} ms would exceed the deadline`);
}

/**
 * Grants tokens in order: a call that wants many holds back those behind it. It is what
 * `RateLimiter.perWindow` gives, and what a `RateLimiter` has in common with that.
 */
export class Limiter {
  readonly #allowance: Allowance;
  readonly #takers: Takers = new Takers({ withdrawn: () => this.#headLeft() });
  /** The waiter that the alarm is set for, and the time. */
  #next: Waiter | undefined;
  #dueAt = 0;
  #alarm = this.#newAlarm();
  /** Where on the alarm's clock this limiter's time line begins. */
  #origin = this.#alarm.clock.now();
  #pausedUntil = 0;
  /** The latest time read, since a fake clock can be set back. */
  #latest = 0;

  /** @internal */
  constructor(allowance: Allowance) {
    this.#allowance = allowance;
  }

  /**
   * Waits for `n` tokens, 1 by default; more than the burst is a `RangeError`. If they cannot come
   * before the deadline of `ctx`, it rejects at once with a `DeadlineExceededError`. A call that
   * rejects has used none, and those behind it move up.
   */
  take(n?: number, ctx?: Ctx): Promise<void>;
  /** Waits for one token. */
  take(ctx: Ctx | undefined): Promise<void>;
  take(given: number | Ctx = 1, ctx?: Ctx): Promise<void> {
    if (typeof given === "object" && ctx === undefined) return this.take(1, given);
    const n = given as number;
    try {
      const source = liveSource(ctx);
      if (this.tryTake(n)) return proceed();
      const takers = this.#takers;
      const now = this.now();
      const late = source && deadlineError(source, this.#readyAt(takers.wanted + n, now) - now);
      if (late) throw late;
      const taking = new Wait<void>().join(takers, n, source).park(TAKING, source);
      if (takers.length === 1) this.serve();
      return taking;
    } catch (error) {
      return refuse(error);
    }
  }

  /** Takes `n` tokens if they are all there and nobody is waiting. */
  tryTake(n = 1): boolean {
    checkInteger("n", n, 0);
    if (n > this.#allowance.most) throw this.#tooMany(n);
    return this.#takers.head === undefined && this.#grant(n, this.now());
  }

  /**
   * Grants nothing for `ms` milliseconds, not even to those who already wait, and earns nothing
   * meanwhile. Pauses that overlap end with the latest. A waiter that the pause makes too late
   * rejects when it is first in line, or else at its deadline.
   */
  pause(ms: number): void {
    checkDelay("ms", ms);
    const now = this.now();
    this.#pausedUntil = Math.max(this.#pausedUntil, now + ms, now);
    this.#allowance.pause?.(now, this.#pausedUntil);
    this.serve();
  }

  /** @internal */
  protected now(): number {
    // A limiter made at import outlives the fake timers of any one test.
    if (!this.#alarm.armed && this.#alarm.clock !== currentClock()) {
      const now = this.#read();
      this.#alarm = this.#newAlarm();
      this.#origin = this.#alarm.clock.now() - now;
    }
    return this.#read();
  }

  /** @internal */
  protected refuseOversized(): void {
    for (let taker = this.#takers.head; taker !== undefined; ) {
      const { next, value } = taker;
      if (value > this.#allowance.most) fail(taker, this.#tooMany(value));
      taker = next;
    }
  }

  /**
   * Serves those who can be served now, and sets the alarm for the next.
   *
   * @internal
   */
  protected serve(now = this.now()): void {
    const takers = this.#takers;
    for (let taker = takers.head; taker !== undefined; taker = takers.head) {
      if (this.#grant(taker.value, now)) {
        wakeInTurn(taker);
        continue;
      }
      const dueAt = this.#readyAt(taker.value, now);
      const late = deadlineError(taker.key as CancelSource | undefined, dueAt - now);
      if (late === undefined) {
        this.#next = taker;
        this.#dueAt = dueAt;
        this.#alarm.set(dueAt - now, this.#origin + now);
        return;
      }
      fail(taker, late);
    }
    this.#next = undefined;
    this.#alarm.clear();
  }

  #headLeft(): void {
    if (this.#takers.head !== this.#next) this.serve();
  }

  #readyAt(n: number, now: number): number {
    const from = Math.max(now, this.#pausedUntil);
    return from === Infinity ? from : this.#allowance.readyAt(n, from);
  }

  #grant(n: number, now: number): boolean {
    if (this.#readyAt(n, now) > now) return false;
    this.#allowance.take(n, now);
    return true;
  }

  #tooMany(n: number): Error {
    return badNumber("n", `at most the burst, ${this.#allowance.most}`, n);
  }

  #read(): number {
    return this.#advanceTo(this.#latest);
  }

  /** Reads the time, first moving the time line on if it stands before `least`. */
  #advanceTo(least: number): number {
    const now = this.#alarm.clock.now() - this.#origin;
    if (now < least) this.#origin -= least - now;
    this.#latest = Math.max(now, least);
    return this.#latest;
  }

  #newAlarm(): Alarm {
    return new Alarm(currentClock(), () => {
      // The alarm is never early, even where fake timers leave the time standing.
      const now = this.#advanceTo(Math.max(this.#latest, this.#dueAt));
      this.#allowance.timerRang?.(now, now - this.#dueAt);
      this.serve(now);
    });
  }
}
