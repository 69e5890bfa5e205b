/** Goroutines were still there when the function given to `synctest` had returned. */
export class LeakError extends Error {
  /** Always `"LeakError"`. */
  override readonly name: string = "LeakError";
}

/** Virtual time would have passed the `timeLimit` of `synctest`, or a loop spun without end. */
export class TimeLimitError extends Error {
  /** Always `"TimeLimitError"`. */
  override readonly name: string = "TimeLimitError";
}

/** `explore` found a schedule under which its function fails. The failure is the `cause`. */
export class ExploreError extends Error {
  /** Always `"ExploreError"`. */
  override readonly name: string = "ExploreError";
  /** Replays the failure as it was found: `synctest(fn, { seed })`, with the same other options. */
  readonly seed: number;
  /** With `seed`, replays the shrunk run that the message tells of; `undefined` if there is none. */
  readonly order: string | undefined;

  constructor(
    message: string,
    seed: number,
    options?: ErrorOptions & { order?: string | undefined },
  ) {
    super(message, options);
    this.seed = seed;
    this.order = options?.order;
  }
}
