/** A thread died or was terminated, or none could start. The `cause` is what it threw, if anything. */
export class ThreadLostError extends Error {
  /** Always `"ThreadLostError"`. */
  override readonly name: string = "ThreadLostError";
}
