import { neverQuiet } from "../runtime/failures.js";

/** A thread died or was terminated, or none could start. The `cause` is what it threw, if anything. */
export class ThreadLostError extends Error {
  /** Always `"ThreadLostError"`. */
  override readonly name: string = "ThreadLostError";

  constructor(message?: string, options?: ErrorOptions) {
    super(message, options);
    // Nobody asked for it, even if it was a cancellation that killed the thread.
    neverQuiet(this);
  }
}
