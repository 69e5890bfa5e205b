/// <reference lib="es2024.sharedmemory" />

/**
 * A timer that fake timers cannot stop, even those installed before import: they replace every way
 * to `setTimeout`, but not `Atomics.waitAsync`. It does not hold the process open.
 */
export class RealTimer {
  private readonly cell = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  private pending: unknown = undefined;

  constructor(private readonly ring: () => void) {}

  get armed(): boolean {
    return this.pending !== undefined;
  }

  /** Rings after `ms`, unless it is armed already. */
  arm(ms: number): void {
    if (this.armed) return;
    const pending = Promise.resolve(Atomics.waitAsync(this.cell, 0, 0, Math.max(ms, 1)).value);
    this.pending = pending;
    pending.then(() => {
      if (this.pending !== pending) return;
      this.pending = undefined;
      this.ring();
    });
  }

  clear(): void {
    this.pending = undefined;
    Atomics.notify(this.cell, 0);
  }
}
