import { Receiver } from "../chan/receiver.js";
import type { RecvChan } from "../chan/types.js";
import { checkDelay } from "../runtime/arguments.js";
import { Ticks } from "./ticks.js";

/** Fires once, never early. It holds the process open only while something waits on it. */
export class Timer {
  readonly #ticks = new Ticks();
  /** Delivers the epoch milliseconds at which the timer was due. */
  readonly chan: RecvChan<number> = new Receiver(this.#ticks.channel);

  /** @param ms The delay; `Infinity` is never. */
  constructor(ms: number) {
    this.reset(ms);
  }

  /** Nothing is received after this. Gives false if the timer was already stopped or received. */
  stop(): boolean {
    return this.#ticks.stop();
  }

  /** Stops the timer and starts it again with a new delay. Gives what {@link stop} would. */
  reset(ms: number): boolean {
    checkDelay("ms", ms);
    return this.#ticks.start(ms);
  }
}

/** The channel of a new {@link Timer}. Dropping it leaves nothing behind. */
export function after(ms: number): RecvChan<number> {
  return new Timer(ms).chan;
}
