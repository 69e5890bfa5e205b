import { Channel, type Feed } from "../chan/channel.js";
import { Alarm, currentClock } from "../runtime/clock.js";

/**
 * Feeds the channel of a timer or a ticker. As in Go 1.23, a host timer exists only while a
 * receiver waits; otherwise the time is checked when somebody looks. So one that is dropped without
 * `stop` is garbage, and holds nothing open.
 */
export class Ticks implements Feed {
  readonly channel: Channel<number> = new Channel(0, this);
  private alarm = this.newAlarm();
  /** On the alarm's clock; `undefined` once stopped, or fired for the last time. */
  private due: number | undefined = undefined;
  private dueEpoch = 0;
  private period: number | undefined = undefined;

  /** Returns what {@link stop} would have. */
  start(ms: number, period?: number): boolean {
    const pending = this.stop();
    if (this.alarm.clock !== currentClock()) this.alarm = this.newAlarm();
    const delay = Math.max(ms, 0);
    this.due = this.alarm.clock.now() + delay;
    this.dueEpoch = Date.now() + delay;
    this.period = period;
    this.freshen();
    this.armIfNeeded();
    return pending;
  }

  /** True if a tick was still to come, or had come and not been received. */
  stop(): boolean {
    const unread = this.channel.buffer.length > 0;
    if (unread) this.channel.buffer.shift();
    const pending = unread || this.due !== undefined;
    this.due = undefined;
    this.alarm.clear();
    return pending;
  }

  freshen(): void {
    if (this.due === undefined) return;
    const late = this.alarm.clock.now() - this.due;
    if (late >= 0) this.fire(late);
  }

  joined(): void {
    this.armIfNeeded();
  }

  withdrawn(): void {
    if (!this.needsAlarm()) this.alarm.clear();
  }

  private newAlarm(): Alarm {
    const clock = currentClock();
    return new Alarm(clock, () => {
      // The alarm is never early, even where fake timers leave the time standing.
      const now = clock.now();
      this.due = Math.min(this.due as number, now);
      this.fire(now - this.due);
    });
  }

  /** Where `setTimeout` is faked and `Date` is not, only a timer can tell that time has passed. */
  private needsAlarm(): boolean {
    if (this.channel.receivers.head !== undefined) return true;
    return !this.alarm.clock.real && String(Date.now).includes("[native code]");
  }

  private armIfNeeded(): void {
    if (this.due === undefined || this.alarm.armed || !this.needsAlarm()) return;
    const now = this.alarm.clock.now();
    this.alarm.set(this.due - now, now);
  }

  private fire(late: number): void {
    const { dueEpoch, period } = this;
    this.alarm.clear();
    if (period === undefined) {
      this.due = undefined;
    } else {
      // Ticks that were missed are dropped, and the next keeps to the original beat.
      const step = period * (1 + Math.floor(late / period));
      this.due = (this.due as number) + step;
      this.dueEpoch += step;
    }
    if (this.channel.buffer.length === 0) this.channel.force(dueEpoch);
    this.armIfNeeded();
  }
}
