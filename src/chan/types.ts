import type { Ctx } from "../runtime/cancellation.js";

/** `[value, true]`, or `[undefined, false]` from a channel that is closed and drained. */
export type Received<T> = [value: T, ok: true] | [value: undefined, ok: false];

/** A send offered to `select`, made by {@link SendChan.sendCase}. */
export interface SendCase {
  /** Marks the type. */
  readonly kind: "send";
}

/**
 * The receiving end of a channel. Once the buffer of a channel closed with an error is drained,
 * every way of receiving fails with that error.
 */
export interface RecvChan<out T> extends AsyncIterable<T> {
  /** How many values are buffered. */
  readonly len: number;
  /** How many values the buffer can hold. */
  readonly cap: number;
  /**
   * Waits for a value. Gives `undefined` once the channel is closed and drained, and panics on the
   * nil channel. A cancelled call has taken nothing.
   */
  recv(ctx?: Ctx): Promise<T | undefined>;
  /** Like {@link recv}, but tells a value from the end. A cancelled call has taken nothing. */
  recvOk(ctx?: Ctx): Promise<Received<T>>;
  /** Like {@link recvOk}, but gives `undefined` instead of blocking. */
  tryRecv(): Received<T> | undefined;
  /**
   * Waits for one value and takes up to `max`. Gives `[]` once the channel is closed and drained.
   * A cancelled call has taken nothing.
   */
  recvMany(max: number, ctx?: Ctx): Promise<T[]>;
  /**
   * Iterates until the channel is closed and drained. Leaving early or being cancelled, even in
   * the middle of a wait, neither closes the channel nor takes a value.
   */
  values(ctx?: Ctx): AsyncIterableIterator<T>;
  /** The same as {@link values} without a context. */
  [Symbol.asyncIterator](): AsyncIterableIterator<T>;
}

/** The sending end of a channel. Any value travels except a promise or other thenable. */
export interface SendChan<in T> {
  /** Never set. Methods alone would let a `SendChan<Cat>` pass for a `SendChan<Animal>`. */
  readonly accepts?: (value: T) => void;
  /** How many values are buffered. */
  readonly len: number;
  /** How many values the buffer can hold. */
  readonly cap: number;
  /**
   * Waits until a receiver or the buffer takes `value`. Panics if the channel is nil, or is closed
   * before then. A cancelled call has sent nothing.
   */
  send(value: T, ctx?: Ctx): Promise<void>;
  /** Like {@link send}, but gives `false` instead of blocking. */
  trySend(value: T): boolean;
  /** Sends the values in order. If it rejects, cancelled or not, a prefix of them was sent. */
  sendAll(values: Iterable<T>, ctx?: Ctx): Promise<void>;
  /** A case for `select` that sends `value` if it is chosen. */
  sendCase(value: T): SendCase;
  /**
   * Ends the channel: receivers drain the buffer and then see the end, or fail with `error`.
   * Blocked senders panic, as does closing twice or closing the nil channel.
   */
  close(error?: unknown): void;
}
