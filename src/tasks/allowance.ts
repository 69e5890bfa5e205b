/** The two ways in which a rate limiter counts tokens. All times are on its own time line. */

export interface Allowance {
  /** The most tokens that one call can take. */
  readonly most: number;
  /** The earliest time, `from` or later, by which `n` more tokens can have been granted. */
  readyAt(n: number, from: number): number;
  take(n: number, now: number): void;
  /** Nothing is earned from `now` to `until`. */
  pause?(now: number, until: number): void;
  /** Callers have been waiting, and their timer came `late` milliseconds after it was due. */
  timerRang?(now: number, late: number): void;
}

/** What sums of fractions may have lost to rounding, for each token. */
const ROUNDING = 1e-12;
/** Milliseconds by which even an idle thread's timers may be late. */
const TIMER_SLACK = 4;
/** A timer later than this was held up by a stall, and making up for that would be a flood. */
const STALL = 100;

/**
 * Timers are coarse, and late on a busy thread. So just after one, the bucket may overfill by what
 * was earned meanwhile, or the rate could not be reached.
 */
export class Bucket implements Allowance {
  private tokens: number;
  private filledAt = 0;
  private rangAt = 0;
  private slack = 0;

  constructor(
    private perMs: number,
    public burst: number,
  ) {
    this.tokens = this.most;
  }

  get most(): number {
    return this.perMs === Infinity ? Infinity : this.burst;
  }

  readyAt(n: number, from: number): number {
    const missing = n * (1 - ROUNDING) - this.tokensAt(from);
    return missing > 0 ? from + missing / this.perMs : from;
  }

  take(n: number, now: number): void {
    this.fill(now);
    this.tokens = Math.max(this.tokens - n, 0);
  }

  pause(now: number, until: number): void {
    this.fill(now);
    this.filledAt = until;
  }

  timerRang(now: number, late: number): void {
    this.rangAt = now;
    this.slack = late > STALL ? TIMER_SLACK : Math.max(TIMER_SLACK, late + 1);
  }

  setRate(perMs: number, burst: number, now: number): void {
    this.fill(now);
    this.perMs = perMs;
    this.burst = burst;
    this.slack = 0;
    this.tokens = Math.min(this.tokens, burst);
  }

  private tokensAt(time: number): number {
    if (this.most === Infinity) return Infinity;
    const earned = time > this.filledAt ? (time - this.filledAt) * this.perMs : 0;
    const extra = time - this.rangAt <= this.slack ? this.slack * this.perMs : 0;
    return Math.min(this.tokens + earned, this.burst + extra);
  }

  private fill(now: number): void {
    this.tokens = this.tokensAt(now);
    this.filledAt = Math.max(this.filledAt, now);
  }
}

/** Each token comes back `ms` after it was granted. */
export class SlidingWindow implements Allowance {
  /** Oldest first: when each grant comes back, and how many tokens had been granted by its end. */
  private readonly grants: { backAt: number; total: number }[] = [];
  private granted = 0;
  /** The total of the newest grant that has come back and been forgotten. */
  private forgotten = 0;

  constructor(
    readonly most: number,
    private readonly ms: number,
  ) {}

  readyAt(n: number, from: number): number {
    if (n === 0 || this.most === Infinity) return from;
    const rounds = Math.floor((n - 1) / this.most);
    // The last token is the one that was granted `rounds + 1` whole windows before it.
    const reused = this.granted + n - (rounds + 1) * this.most;
    const grant = reused > this.forgotten ? this.grants[this.indexOf(reused)] : undefined;
    return Math.max(from, grant?.backAt ?? from) + (rounds && rounds * this.ms);
  }

  take(n: number, now: number): void {
    if (n === 0 || this.most === Infinity) return;
    const { grants } = this;
    this.granted += n;
    grants.push({ backAt: now + this.ms, total: this.granted });
    // Half at a time, which keeps the copying linear.
    const half = grants.length >> 1;
    const middle = grants[half - 1];
    if (middle === undefined || middle.backAt > now) return;
    this.forgotten = middle.total;
    grants.splice(0, half);
  }

  /** Finds the grant that the token with this number was part of. */
  private indexOf(token: number): number {
    let [low, high] = [0, this.grants.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.grants[middle]?.total as number) < token) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
