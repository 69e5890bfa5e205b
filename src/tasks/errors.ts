/** A task never ran: it was refused or displaced at `maxWaiting`, or had waited for `maxWait`. */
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
