/**
 * V8 times its quick collections by the objects made, and a large buffer is one small object. So
 * dead arguments pile up until they force a full collection, which costs more than the calls did.
 * Making some garbage for each byte received brings on a quick one first.
 */

/** Bytes received for each array made, which is an eighth of that. */
const STEP = 1 << 19;
const ARRAY_LENGTH = 1 << 13;
/** From here on V8 starts a full collection anyway. */
const MAX_BYTES = 1 << 26;

export class Ballast {
  /** Received since garbage was last made for them. */
  bytes = 0;
  /** Kept so that the compiler cannot leave it out. */
  garbage: unknown = undefined;

  /** Call it between calls, or it would age the arguments that are still in use. */
  drop(): void {
    if (this.bytes > MAX_BYTES) this.bytes = 0;
    for (; this.bytes >= STEP; this.bytes -= STEP) this.garbage = new Array(ARRAY_LENGTH);
  }
}
