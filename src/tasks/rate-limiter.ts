import { checkLimit, checkPositive } from "../runtime/arguments.js";
import { type Ctx, liveSource } from "../runtime/cancellation.js";
import { Alarm, currentClock } from "../runtime/clock.js";
import { proceed, refuse, Wait, wakeInTurn } from "../runtime/wait.js";
import { WaitQueue, waitKind } from "../runtime/wait-queue.js";

const TAKING = waitKind("RateLimiter.take");
/** A whole token, less what sums of fractions may have lost to rounding. */
const WHOLE = 1 - 1e-12;
/**
 * Timers are coarse and late, so while callers wait the bucket may overfill by this many
 * milliseconds' worth. With none, high rates could not be reached; with more, a stalled event loop
 * would be followed by a flood.
 */
const TIMER_SLACK = 4;

/** A token bucket that starts full. Waiters are served in order. */
export class RateLimiter {
  readonly #perMs: number;
  readonly #burst: number;
  readonly #waiters: WaitQueue = new WaitQueue({
    withdrawn: () => {
      if (this.#waiters.head === undefined) this.#alarm.clear();
    },
  });
  #alarm = this.#newAlarm();
  #tokens: number;
  /** These two are on the alarm's clock. */
  #filledAt = this.#alarm.clock.now();
  #rangAt = -Infinity;

  /**
   * @param perSecond How many tokens are added each second; `Infinity` is no limit.
   * @param burst How many tokens the bucket holds.
   */
  constructor(perSecond: number, burst = 1) {
    checkPositive("perSecond", perSecond);
    checkLimit("burst", burst, 1);
    this.#perMs = perSecond / 1000;
    this.#tokens = this.#burst = perSecond === Infinity ? Infinity : burst;
  }

  /** Waits for a token. A cancelled call has used none, and those behind it move up. */
  take(ctx?: Ctx): Promise<void> {
    try {
      const source = liveSource(ctx);
      if (this.tryTake()) return proceed();
      if (!this.#alarm.armed) this.#arm();
      return new Wait<void>().join(this.#waiters, undefined).park(TAKING, source);
    } catch (error) {
      return refuse(error);
    }
  }

  /** Takes a token if there is one and nobody is waiting. */
  tryTake(): boolean {
    if (this.#waiters.head !== undefined) return false;
    if (this.#alarm.clock !== currentClock()) this.#changeClock();
    this.#refill();
    if (this.#tokens < WHOLE) return false;
    this.#tokens--;
    return true;
  }

  #newAlarm(): Alarm {
    return new Alarm(currentClock(), () => this.#serve());
  }

  /** A limiter made at import outlives the fake timers of any one test. */
  #changeClock(): void {
    this.#refill();
    this.#alarm = this.#newAlarm();
    this.#filledAt = this.#alarm.clock.now();
    this.#rangAt = -Infinity;
  }

  #refill(now = this.#alarm.clock.now()): void {
    const earned = now > this.#filledAt ? (now - this.#filledAt) * this.#perMs : 0;
    const slack = now - this.#rangAt <= TIMER_SLACK ? TIMER_SLACK * this.#perMs : 0;
    this.#tokens = Math.min(this.#tokens + earned, this.#burst + slack);
    this.#filledAt = now;
  }

  #arm(): void {
    this.#alarm.set((WHOLE - this.#tokens) / this.#perMs, this.#filledAt);
  }

  #serve(): void {
    this.#rangAt = this.#alarm.clock.now();
    this.#refill(this.#rangAt);
    // The alarm is never early, even where fake timers leave the time standing.
    this.#tokens = Math.max(this.#tokens, 1);
    const waiters = this.#waiters;
    for (; waiters.head !== undefined && this.#tokens >= WHOLE; this.#tokens--) {
      wakeInTurn(waiters.head);
    }
    if (waiters.head !== undefined) this.#arm();
  }
}
