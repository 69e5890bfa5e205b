import { checkLimit, checkOptions } from "../runtime/arguments.js";
import { type Ctx, sourceOf, watch } from "../runtime/cancellation.js";
import { Panic } from "../runtime/errors.js";
import { Channel, checkValue } from "./channel.js";
import { Outlet } from "./outlet.js";
import { DROPPING, type Overflow, policyNamed } from "./overflow.js";
import type { RecvChan } from "./types.js";

/** A subscriber of a {@link Broadcast} fell behind by more than its capacity, and was cut off. */
export class LaggedError extends Error {
  /** Always `"LaggedError"`. */
  override readonly name: string = "LaggedError";
}

/** Options for a {@link Broadcast}. */
export interface BroadcastOptions {
  /** How many of the latest values a new subscriber begins with; 0 by default. */
  replay?: number | undefined;
}

/** Options for {@link Broadcast.subscribe}. */
export interface SubscribeOptions {
  /** How many values the subscriber may fall behind; 1024 by default. */
  capacity?: number | undefined;
  /** What happens beyond that. `"close"`, the default, ends it with a {@link LaggedError}. */
  overflow?: Overflow | "close" | undefined;
  /** Ends the subscription with its error. */
  ctx?: Ctx | undefined;
}

/**
 * One subscriber's channel. However it ends, it first delivers what it has buffered. Disposing of
 * it does what cancelling its `ctx` does.
 */
export interface Subscription<out T> extends RecvChan<T>, Disposable {
  /** How many values `"dropOldest"` or `"dropNewest"` has dropped. */
  readonly dropped: number;
}

/** Gives each value to every subscriber, and never waits for one. */
export class Broadcast<T> {
  readonly #replay: number;
  /** A circle, in which the value with the number `n` is at `n % replay`. */
  readonly #latest: T[] = [];
  #published = 0;
  /** Each with what detaches it from its `ctx`. */
  readonly #subscribers = new Map<Channel<T>, (() => void) | undefined>();
  #closed = false;
  #error: unknown;

  constructor(options: BroadcastOptions = {}) {
    checkOptions(options, ["replay"]);
    const { replay = 0 } = options;
    checkLimit("replay", replay, 0);
    this.#replay = replay;
  }

  /** How many subscriptions are open. */
  get size(): number {
    return this.#subscribers.size;
  }

  /** Hands `value` to every subscriber. Panics after {@link close}. */
  publish(value: T): void {
    checkValue(value);
    if (this.#closed) throw new Panic("publish on closed Broadcast");
    if (this.#replay > 0) this.#latest[this.#published++ % this.#replay] = value;
    for (const channel of this.#subscribers.keys()) channel.offer(value);
  }

  /**
   * A channel of the values published from now on. It begins with the last `replay` values, or the
   * newest of them that fit. If you stop receiving early, cancel `ctx` or dispose of it.
   */
  subscribe(options: SubscribeOptions = {}): Subscription<T> {
    checkOptions(options, ["capacity", "overflow", "ctx"]);
    const { capacity = 1024, overflow = "close", ctx } = options;
    checkLimit("capacity", capacity, 1);
    const end = (error: unknown): void => this.#end(channel, error);
    const close = (): void =>
      end(new LaggedError(`subscriber fell behind by more than its capacity, ${capacity}`));
    const policy = policyNamed(overflow, { close, ...DROPPING });
    const channel = new Channel<T>(capacity, undefined, policy);
    const source = ctx === undefined ? undefined : sourceOf(ctx);
    source?.poll();
    if (source?.ended()) {
      channel.close(source.reason());
    } else {
      this.#replayTo(channel);
      if (this.#closed) channel.close(this.#error);
      else this.#subscribers.set(channel, source && watch(source, () => end(source.reason())));
    }
    return new Outlet(channel, end);
  }

  /** Closes every subscription, later ones too, as a channel's `close` does. Panics a second time. */
  close(error?: unknown): void {
    if (this.#closed) throw new Panic("close of closed Broadcast");
    this.#closed = true;
    // Node's callbacks pass `null` for success.
    this.#error = error ?? undefined;
    for (const channel of this.#subscribers.keys()) this.#end(channel, this.#error);
  }

  #replayTo(channel: Channel<T>): void {
    const count = Math.min(this.#latest.length, channel.capacity);
    for (let n = this.#published - count; n < this.#published; n++) {
      channel.offer(this.#latest[n % this.#replay] as T);
    }
  }

  #end(channel: Channel<T>, error: unknown): void {
    const unwatch = this.#subscribers.get(channel);
    if (!this.#subscribers.delete(channel)) return;
    unwatch?.();
    channel.close(error);
  }
}
