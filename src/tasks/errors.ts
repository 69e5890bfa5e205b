/** A task was refused because as many as `maxWaiting` were waiting already. */
export class PoolFullError extends Error {
  /** Always `"PoolFullError"`. */
  override readonly name: string = "PoolFullError";

  constructor(message = "pool is full", options?: ErrorOptions) {
    super(message, options);
  }
}

/** A task was refused because the pool was closed. */
export class PoolClosedError extends Error {
  /** Always `"PoolClosedError"`. */
  override readonly name: string = "PoolClosedError";

  constructor(message = "pool is closed", options?: ErrorOptions) {
    super(message, options);
  }
}
