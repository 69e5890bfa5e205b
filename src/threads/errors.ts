/** A call failed because its thread died or was terminated, or because no thread could start. */
export class ThreadLostError extends Error {
  /** Always `"ThreadLostError"`. */
  override readonly name: string = "ThreadLostError";
}
