/** Goroutines were still there when the function given to `synctest` had returned. */
export class LeakError extends Error {
  /** Always `"LeakError"`. */
  override readonly name: string = "LeakError";
}

/** Virtual time would have passed the `timeLimit` of `synctest`. */
export class TimeLimitError extends Error {
  /** Always `"TimeLimitError"`. */
  override readonly name: string = "TimeLimitError";
}

/** `explore` found a schedule under which its function fails. The failure is the `cause`. */
export class ExploreError extends Error {
  /** Always `"ExploreError"`. */
  override readonly name: string = "ExploreError";
  /** Replays the failure in `synctest(fn, { seed })`. */
  readonly seed: number;

  constructor(message: string, seed: number, options?: ErrorOptions) {
    super(message, options);
    this.seed = seed;
  }
}
