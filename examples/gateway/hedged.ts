import { Chan, type Context, go, select, withCancel } from "gopark";

/**
 * Gives the first success. Each attempt starts when the one before it has failed, or has been slow
 * for `patience` milliseconds. The losers are cancelled.
 */
export async function hedged<T>(
  parent: Context,
  patience: number,
  attempts: readonly ((ctx: Context) => Promise<T>)[],
): Promise<T> {
  const [ctx, cancel] = withCancel(parent);
  using _ = cancel;
  // Buffered, so that no loser waits for a receiver who has gone.
  const successes = new Chan<T>(attempts.length);
  const failures = new Chan<unknown>(attempts.length);
  const spare = [...attempts];
  const errors: unknown[] = [];

  while (errors.length < attempts.length) {
    const attempt = spare.shift();
    if (attempt) {
      go(attempt, ctx).then(
        (value) => successes.trySend(value),
        (error) => failures.trySend(error),
      );
    }
    const timeout = spare.length > 0 ? patience : Infinity;
    const r = await select({ successes, failures }, { timeout, ctx });
    if (r.case === "successes" && r.ok) return r.value;
    if (r.case === "failures") errors.push(r.value);
  }
  throw new AggregateError(errors, "every replica failed");
}
