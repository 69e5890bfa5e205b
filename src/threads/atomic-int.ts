import { badNumber } from "../runtime/arguments.js";
import { cannotBeCloned } from "../runtime/errors.js";

function int32(name: string, value: number): number {
  if (typeof value === "number" && (value | 0) === value) return value;
  throw badNumber(name, "a signed 32-bit integer", value);
}

/**
 * A signed 32-bit integer in shared memory. Pass it as an argument of `Threads.go`, and both
 * threads work on the same one.
 */
export class AtomicInt {
  /** @internal */
  cell: Int32Array = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  /** @internal */
  readonly cannotBeCloned = cannotBeCloned;

  constructor(initial = 0) {
    this.cell[0] = int32("initial", initial);
  }

  /** The current value. */
  load(): number {
    return Atomics.load(this.cell, 0);
  }

  /** Sets the value. */
  store(value: number): void {
    Atomics.store(this.cell, 0, int32("value", value));
  }

  /** Sets the value, and returns the old one. */
  swap(value: number): number {
    return Atomics.exchange(this.cell, 0, int32("value", value));
  }

  /** Sets the value to `next` if it is `expected`, and says whether it did. */
  compareAndSwap(expected: number, next: number): boolean {
    const old = Atomics.compareExchange(
      this.cell,
      0,
      int32("expected", expected),
      int32("next", next),
    );
    return old === expected;
  }

  /** Adds `delta`, and returns the new value. As in Go, it wraps on overflow. */
  add(delta: number): number {
    return (Atomics.add(this.cell, 0, int32("delta", delta)) + delta) | 0;
  }
}
