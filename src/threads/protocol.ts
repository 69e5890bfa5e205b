/**
 * What home, the thread that owns a `Threads`, and one worker say to each other.
 *
 * - They share one port, so messages arrive in order, and one small block of memory.
 * - Calls are numbered in the order posted, and a worker takes them in that order.
 * - A posted call has a ticket in the shared block. Starting, stealing, cancelling and recovering it
 *   are each one {@link claim} of that ticket, so exactly one of them happens.
 * - A worker may block on home. Home never blocks on a worker.
 */
import type { Repair, Wire } from "./repairs.js";
import { RING_BYTES } from "./result-ring.js";

/** The size of a local run queue, as in Go. */
export const QUEUE_SLOTS = 256;

// The cells after the tickets, each on a cache line of its own.
/** Counts home's messages, so that a busy worker can look for mail without a call into Node. */
export const MAIL = QUEUE_SLOTS;
/** 1 while a core is spare, so that a worker may poll briefly for its next call. */
export const MAY_POLL = MAIL + 1;
/** The worker's `threadId`, which tells it from a worker that it starts itself. */
export const THREAD_ID = MAIL + 2;
/** The ticket of the call that is in its first synchronous run, or 0. */
export const HOLDER = MAIL + 16;

export function newCells(): Int32Array {
  const length = HOLDER + 16;
  const memory = new SharedArrayBuffer(length * Int32Array.BYTES_PER_ELEMENT + RING_BYTES);
  return new Int32Array(memory, 0, length);
}

/** The key of the environment data in which a worker finds its cells. */
export const CELLS_KEY = "gopark/threads";

export function slotOf(seq: number): number {
  return seq & (QUEUE_SLOTS - 1);
}

/** Never 0, which marks a ticket as claimed. */
export function ticketOf(seq: number): number {
  return (seq & 0x1fffffff) + 1;
}

export function claim(cells: Int32Array, seq: number): boolean {
  const ticket = ticketOf(seq);
  return Atomics.compareExchange(cells, slotOf(seq), ticket, 0) === ticket;
}

/** Stands for the argument at `index`, which crosses by reference. */
export type Reference = { index: number } & (
  | { kind: "context"; deadlineAt: number }
  | { kind: "chan"; cap: number }
  | { kind: "atomic"; cell: Int32Array }
  | { kind: "background" | "nil" }
);

export type PostedCall = [
  name: string,
  args: unknown[],
  references?: Reference[] | undefined,
  repairs?: Repair[],
];

export interface ContextEnd {
  index: number;
  timedOut: boolean;
  cause: Wire;
}

/** A crossed channel: the call that brought it, and which argument it was. */
export type Address = [seq: number, index: number];

/** A case of a `select`. One that involves no channel is either ready or not. */
export type CrossedCase = { recv: Address } | { send: Address; value: Wire } | boolean;

export type Operation =
  | { name: "select"; cases: CrossedCase[]; poll: boolean }
  | { name: "recvMany"; chan: Address; value: number }
  | { name: "tryRecv" | "len"; chan: Address }
  | { name: "sendAll" | "trySend" | "close"; chan: Address; value: Wire };

export const CALLS = 0;
export const CONTEXT_ENDED = 1;
export const ANSWERED = 2;
export const REFUSED = 3;
export const WITHDRAWN = 4;
export const PING = 5;
export const QUIT = 6;

export type Answer =
  | [tag: typeof ANSWERED, id: number, value: Wire]
  | [tag: typeof REFUSED, id: number, error: Wire]
  | [tag: typeof WITHDRAWN, id: number];

export type ToWorker =
  | [tag: typeof CALLS, ...calls: PostedCall[]]
  | [tag: typeof CONTEXT_ENDED, seq: number, end: ContextEnd]
  | Answer
  | [tag: typeof PING | typeof QUIT];

export const RETURNED = 7;
export const THREW = 8;
/** The worker has started or skipped every call up to this one, and has none left. */
export const PASSED = 9;
export const REQUEST = 10;
export const WITHDRAW = 11;
export const READY = 12;
export const BLOCKING = 13;
export const PONG = 14;
/**
 * Names the next message. A worker has the larger stack, so it can write a value too deep for home
 * to read, and home must know whom to fail.
 */
export const HERALD = 15;
/** There are results in the ring. */
export const RESULTS = 16;
/** Whether the worker has output that home has not taken yet, and that an exit would lose. */
export const PRINTING = 17;

/** A message that carries a value of the user's. */
export type Parcel =
  | [tag: typeof RETURNED, seq: number, value: Wire]
  | [tag: typeof THREW, seq: number, error: Wire]
  | [tag: typeof REQUEST, id: number, operation: Operation];

export type Herald = [tag: typeof HERALD, id: number, of: Parcel[0]];

export type ToHome =
  | Parcel
  | Herald
  | [tag: typeof PASSED | typeof WITHDRAW, id: number]
  | [tag: typeof BLOCKING | typeof PRINTING, inside: boolean]
  | [tag: typeof READY | typeof PONG | typeof RESULTS];
