import { Receiver } from "../chan/receiver.js";
import type { RecvChan } from "../chan/types.js";
import { checkPositive } from "../runtime/arguments.js";
import { Ticks } from "./ticks.js";

/**
 * Fires on a steady beat. A slow receiver gets the first tick it missed, and the rest are dropped.
 * It holds the process open only while something waits on it.
 */
export class Ticker {
  readonly #ticks = new Ticks();
  /** Delivers the epoch milliseconds at which each tick was due. */
  readonly chan: RecvChan<number> = new Receiver(this.#ticks.channel);

  /** @param ms The period, above 0. */
  constructor(ms: number) {
    this.reset(ms);
  }

  /** Nothing is received after this. As in Go, the channel is not closed. */
  stop(): void {
    this.#ticks.stop();
  }

  /** Stops the ticker and starts it again with a new period. */
  reset(ms: number): void {
    checkPositive("ms", ms);
    this.#ticks.start(ms, ms);
  }
}
