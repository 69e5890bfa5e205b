import { checkInteger, checkOptions, describe } from "../runtime/arguments.js";
import { ExploreError } from "./errors.js";
import { checkRunnable, synctest } from "./synctest.js";

/** Options for {@link explore}. */
export interface ExploreOptions {
  /** How many schedules to try; 500 by default. */
  runs?: number | undefined;
  /** The seed of the first run; the others count up from it. 1 by default, so a test never flakes. */
  seed?: number | undefined;
  /** How many milliseconds of virtual time may pass in each run; a year by default. */
  timeLimit?: number | undefined;
}

function summary(failure: unknown): string {
  const { name, message } = (failure ?? {}) as Partial<Error>;
  return typeof message === "string" ? `${name}: ${message}` : describe(failure);
}

/**
 * Runs `fn` in `synctest` many times, under different schedules, `select` choices and values of
 * `Math.random`. `fn` must make its own state afresh each time.
 *
 * At the first failure it rejects with an `ExploreError`, whose `cause` is the failure and whose
 * `seed` replays it.
 */
export async function explore(fn: () => unknown, options: ExploreOptions = {}): Promise<void> {
  checkOptions(options, ["runs", "seed", "timeLimit"]);
  const { runs = 500, seed: first = 1, timeLimit } = options;
  checkInteger("runs", runs, 1);
  checkInteger("seed", first, 0);
  for (let run = 0; run < runs; run++) {
    const seed = first + run;
    // A mistake in the call is not a failure of `fn`, and has no seed.
    checkRunnable(fn, { seed, timeLimit });
    try {
      await synctest(fn, { seed, timeLimit });
    } catch (cause) {
      const replay = `replay it with synctest(fn, { seed: ${seed} })`;
      const message = `run ${run + 1} of ${runs} failed; ${replay}\n\n${summary(cause)}`;
      throw new ExploreError(message, seed, { cause });
    }
  }
}
