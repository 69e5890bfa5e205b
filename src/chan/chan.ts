import { checkLimit, checkOptions, isThenable } from "../runtime/arguments.js";
import { type Ctx, sourceOf } from "../runtime/cancellation.js";
import { Offer } from "./cases.js";
import { Channel, checkValue, NIL } from "./channel.js";
import { asSource, type FromOptions } from "./from.js";
import { Puller, type Source } from "./pull.js";
import { pump } from "./pump.js";
import { Receiver, state } from "./receiver.js";
import { send, sendAll } from "./send.js";
import type { RecvChan, SendCase, SendChan } from "./types.js";

let nil: Chan<unknown> | undefined;

/**
 * A Go channel. Senders and receivers are each served in order. An object that is sent is shared,
 * like a Go pointer.
 *
 * As in Go there is no `closed`: a loop on it would drop the values that are still buffered.
 */
export class Chan<T> extends Receiver<T> implements SendChan<T> {
  declare readonly accepts?: (value: T) => void;

  /** @param capacity 0 makes each send wait for a receiver; `Infinity` makes none wait. */
  constructor(capacity = 0) {
    checkLimit("capacity", capacity, 0);
    super(new Channel(capacity));
  }

  /** The nil channel: never ready in a `select` or a `try…` call, and a panic anywhere else. */
  static nil<T>(): Chan<T> {
    nil ??= Object.assign(new Chan<unknown>(), { [state]: NIL });
    return nil as Chan<T>;
  }

  /**
   * A channel of the values of an iterable, an async iterable such as a stream, or a promise. It
   * pulls one value ahead of its buffer, and closes at the end or with the source's error.
   *
   * When `ctx` ends it releases the source, delivers what it has already taken, and then fails with
   * the context's error. Cancel `ctx` if you stop receiving early.
   */
  static from<T>(source: Source<T> | PromiseLike<T>, options: FromOptions = {}): RecvChan<T> {
    checkOptions(options, ["capacity", "ctx"]);
    const { capacity, ctx } = options;
    // With room for its one value, a promise that loses a `select` leaves no goroutine behind.
    const channel = new Chan<T>(capacity ?? (isThenable(source) ? 1 : 0));
    // Checked before the source is touched, which locks a web stream.
    if (ctx !== undefined) sourceOf(ctx);
    pump("Chan.from", [new Puller(asSource(source))], channel[state], ctx);
    return channel;
  }

  send(value: T, ctx?: Ctx): Promise<void> {
    return send(this[state], value, ctx);
  }

  trySend(value: T): boolean {
    checkValue(value);
    return this[state].offer(value);
  }

  sendAll(values: Iterable<T>, ctx?: Ctx): Promise<void> {
    return sendAll(this[state], values, ctx);
  }

  sendCase(value: T): SendCase {
    checkValue(value);
    return new Offer(this[state], value);
  }

  close(error?: unknown): void {
    // Node's callbacks pass `null` for success.
    this[state].close(error ?? undefined);
  }
}
