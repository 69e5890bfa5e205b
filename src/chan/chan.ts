import { checkLimit, checkOptions, isThenable } from "../runtime/arguments.js";
import { type Ctx, sourceOf } from "../runtime/cancellation.js";
import { Offer } from "./cases.js";
import { Channel, checkValue, NIL } from "./channel.js";
import { fromPromise } from "./from-promise.js";
import { DROPPING, type Overflow, policyNamed } from "./overflow.js";
import { Puller, type Source } from "./pull.js";
import { pump } from "./pump.js";
import { Receiver, state } from "./receiver.js";
import { send, sendAll } from "./send.js";
import type { RecvChan, SendCase, SendChan } from "./types.js";

/** Options for a {@link Chan}. */
export interface ChanOptions {
  /** Makes every send succeed at once, by dropping a value when the buffer is full. */
  overflow?: Overflow | undefined;
}

/** Options for {@link Chan.from}. */
export interface FromOptions {
  /** How many values the channel buffers; 0 by default, and 1 for a promise. */
  capacity?: number | undefined;
  /** Stops the pulling, and closes the channel with its error. */
  ctx?: Ctx | undefined;
}

let nil: Chan<unknown> | undefined;

/**
 * A Go channel. Senders and receivers are each served in order. An object that is sent is shared,
 * like a Go pointer.
 *
 * As in Go there is no `closed`: a loop on it would drop the values that are still buffered.
 */
export class Chan<T> extends Receiver<T> implements SendChan<T> {
  declare readonly accepts?: (value: T) => void;

  /**
   * @param capacity 0 makes each send wait for a receiver; `Infinity` makes none wait. With
   * `overflow` it must be at least 1.
   */
  constructor(capacity = 0, options?: ChanOptions) {
    if (options !== undefined) checkOptions(options, ["overflow"]);
    const name = options?.overflow;
    const overflow = name === undefined ? undefined : policyNamed(name, DROPPING);
    checkLimit("capacity", capacity, overflow ? 1 : 0);
    super(new Channel(capacity, undefined, overflow));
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
   * When `ctx` ends, or the channel is disposed of, it releases the source, delivers what it has
   * already taken, and then fails with a cancellation. Do either if you stop receiving early; the
   * channel of a promise needs neither.
   */
  static from<T>(
    source: Source<T> | PromiseLike<T>,
    options: FromOptions = {},
  ): RecvChan<T> & Disposable {
    checkOptions(options, ["capacity", "ctx"]);
    // Paged results are often both a promise and iterable.
    const once = isThenable(source) && !(Symbol.asyncIterator in source);
    const { capacity = once ? 1 : 0, ctx } = options;
    // Checked before the source is touched, which locks a web stream.
    checkLimit("capacity", capacity, 0);
    const ending = ctx === undefined ? undefined : sourceOf(ctx);
    if (once) return fromPromise(source as PromiseLike<T>, capacity, ending);
    return pump([new Puller(source as Source<T>)], capacity, ending);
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
