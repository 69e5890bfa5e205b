/**
 * A short cut for small results. A message for each would be most of a tiny call's cost, and they
 * cannot be batched, since a result must not wait for the next call. So the worker writes them to
 * shared memory as JSON, and posts a message only when home has read all that came before.
 *
 * - One worker writes and home reads. A slot is published by the count that is stored after it.
 * - It takes only values that JSON gives back exactly. The rest go by message, in no set order.
 */

const SLOTS = 256;
const SLOT_BYTES = 128;
/** A slot holds the call's number, the length of the text, and the text. */
const LENGTH_AT = 8;
const TEXT_AT = 9;
const TEXT_BYTES = SLOT_BYTES - TEXT_AT;

// The counters, each on a cache line of its own.
const WRITTEN = 0;
const READ = 16;
const ANNOUNCED = 32;
const COUNTER_BYTES = 192;

export const RING_BYTES = COUNTER_BYTES + SLOTS * SLOT_BYTES;

function isShortJson(value: unknown): boolean {
  if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0);
  if (typeof value === "string") return value.length <= TEXT_BYTES;
  return typeof value === "boolean" || value === null;
}

function isShortRow(value: unknown): boolean {
  if (typeof value !== "object" || Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const key in value) if (!isShortJson(value[key as keyof object])) return false;
  return true;
}

/** @param value Packed, so it has neither getters nor a hidden `toJSON`. */
function textOf(value: unknown): string | undefined {
  if (value === undefined) return "";
  return isShortJson(value) || isShortRow(value) ? JSON.stringify(value) : undefined;
}

export class ResultRing {
  private readonly counters: Int32Array;
  private readonly bytes: Buffer;
  /** How many this side has written or read. */
  private count = 0;

  /** @param cells The ring lies just after these, in the same memory. */
  constructor({ buffer, byteLength }: Int32Array) {
    this.counters = new Int32Array(buffer, byteLength, ANNOUNCED + 1);
    this.bytes = Buffer.from(buffer, byteLength + COUNTER_BYTES);
  }

  /** False if the result has to go by message. */
  write(seq: number, value: unknown): boolean {
    const { bytes, counters } = this;
    if (((this.count - Atomics.load(counters, READ)) | 0) >= SLOTS) return false;
    const text = textOf(value);
    if (text === undefined || Buffer.byteLength(text) > TEXT_BYTES) return false;
    const at = this.nextSlot();
    bytes.writeDoubleLE(seq, at);
    bytes[at + LENGTH_AT] = bytes.write(text, at + TEXT_AT, TEXT_BYTES);
    Atomics.store(counters, WRITTEN, this.count);
    return true;
  }

  /** True if the writer must now tell home to {@link read}. */
  announce(): boolean {
    return Atomics.exchange(this.counters, ANNOUNCED, 1) === 0;
  }

  read(onResult: (seq: number, value: unknown) => void): void {
    const { bytes, counters } = this;
    // First, so that whatever is written too late for this reading is announced anew.
    Atomics.store(counters, ANNOUNCED, 0);
    const written = Atomics.load(counters, WRITTEN);
    while (this.count !== written) {
      const at = this.nextSlot();
      const end = at + TEXT_AT + (bytes[at + LENGTH_AT] as number);
      const text = bytes.toString("utf8", at + TEXT_AT, end);
      onResult(bytes.readDoubleLE(at), text === "" ? undefined : JSON.parse(text));
    }
    Atomics.store(counters, READ, this.count);
  }

  private nextSlot(): number {
    const at = (this.count & (SLOTS - 1)) * SLOT_BYTES;
    this.count = (this.count + 1) | 0;
    return at;
  }
}
