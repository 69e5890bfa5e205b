import { checkLimit } from "../runtime/arguments.js";
import { type Ctx, sourceOf } from "../runtime/cancellation.js";
import { cannotBeCloned } from "../runtime/errors.js";
import { refuse, type Shape } from "../runtime/wait.js";
import { BLOCKED, type Channel, CLOSED } from "./channel.js";
import { ChanIterator } from "./iterator.js";
import { receive } from "./receive.js";
import type { Received, RecvChan } from "./types.js";

/** Where a channel's public face keeps its {@link Channel}. */
export const state: unique symbol = Symbol();

const asPair: Shape = (value, ok) => [value, ok];

/** A channel that its holder can only receive from, such as a timer's. */
export class Receiver<T> implements RecvChan<T> {
  /** @internal */
  readonly [state]: Channel<T>;
  /** @internal */
  readonly cannotBeCloned = cannotBeCloned;

  /** @internal */
  constructor(channel: Channel<T>) {
    this[state] = channel;
  }

  get len(): number {
    const channel = this[state];
    channel.sharing?.aboutTo("look");
    channel.feed?.freshen();
    // As in Go, a timer's channel shows as unbuffered: a stopped timer takes its value back.
    return channel.feed && channel.capacity === 0 ? 0 : channel.buffer.length;
  }

  get cap(): number {
    return this[state].capacity;
  }

  /** How many values its `overflow` policy has dropped. */
  get dropped(): number {
    const channel = this[state];
    channel.sharing?.aboutTo("look");
    return channel.dropped;
  }

  recv(ctx?: Ctx): Promise<T | undefined> {
    return receive(this[state], ctx, undefined);
  }

  recvOk(ctx?: Ctx): Promise<Received<T>> {
    return receive(this[state], ctx, asPair);
  }

  tryRecv(): Received<T> | undefined {
    const channel = this[state];
    channel.feed?.freshen();
    const taken = channel.take();
    if (taken === BLOCKED) return undefined;
    return taken === CLOSED ? [undefined, false] : [taken, true];
  }

  recvMany(max: number, ctx?: Ctx): Promise<T[]> {
    try {
      checkLimit("max", max, 1);
    } catch (error) {
      return refuse(error);
    }
    const channel = this[state];
    return receive(channel, ctx, (first, ok) => (ok ? channel.takeMore(first as T, max) : []));
  }

  values(ctx?: Ctx): AsyncIterableIterator<T> {
    if (ctx !== undefined) sourceOf(ctx);
    return new ChanIterator(this[state], ctx);
  }

  /** The same as {@link values} without a context. */
  [Symbol.asyncIterator](): AsyncIterableIterator<T> {
    return this.values();
  }
}
