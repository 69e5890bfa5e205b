import { retry as retryWithBackoff } from "abort-controller-x";
import { asContext } from "../context/as-context.js";
import type { Context } from "../context/context.js";
import { withCancel } from "../context/derive.js";
import { badNumber, checkFunction, checkLimit, checkOptions } from "../runtime/arguments.js";
import { type Ctx, liveSource } from "../runtime/cancellation.js";
import { MAX_DELAY } from "../runtime/clock.js";
import { proceed, refuse } from "../runtime/wait.js";
import { sleep } from "../time/sleep.js";

/** Options for {@link retry}. */
export interface RetryOptions {
  /** Ends the retrying, and is what each attempt gets. */
  ctx?: Ctx | undefined;
  /** How many calls to make in all; 5 by default. */
  maxAttempts?: number | undefined;
  /** The first pause, in milliseconds before jitter; 1,000 by default. Each next one is doubled. */
  baseMs?: number | undefined;
  /** The longest pause, in milliseconds; 30,000 by default, and never beyond 2³¹ − 1. */
  maxDelayMs?: number | undefined;
  /**
   * Hears of each failure that will be retried. Throw from it to give up with that error. If it
   * returns a promise, the next attempt waits for that too.
   */
  onError?: ((error: unknown, attempt: number, delayMs: number) => unknown) | undefined;
}

/** Hides a failure from `abort-controller-x`, which would give up on an attempt's own abort. */
class Failure {
  constructor(readonly error: unknown) {}
}

function checkPause(name: string, ms: number): void {
  if (typeof ms !== "number" || !(ms >= 0)) throw badNumber(name, "a number of at least 0", ms);
}

/**
 * Calls `fn(ctx, attempt)`, counting from 0, until it succeeds or has been called `maxAttempts`
 * times, and then settles as the last call did. Pauses grow exponentially, and each is cut by up to
 * half at random.
 *
 * Once `ctx` has ended no attempt starts, and the call rejects with the context's error, leaving no
 * timer behind. An attempt that is under way is awaited, and its success still counts.
 */
export function retry<R>(
  fn: (ctx: Context, attempt: number) => R,
  options: RetryOptions = {},
): Promise<Awaited<R>> {
  try {
    checkFunction("fn", fn);
    checkOptions(options, ["ctx", "maxAttempts", "baseMs", "maxDelayMs", "onError"]);
    const { ctx, maxAttempts = 5, baseMs = 1000, maxDelayMs = 30_000, onError } = options;
    checkLimit("maxAttempts", maxAttempts, 1);
    checkPause("baseMs", baseMs);
    checkPause("maxDelayMs", maxDelayMs);
    if (onError !== undefined) checkFunction("onError", onError);
    liveSource(ctx);
    return keepTrying(fn, ctx, onError, {
      // It counts only the calls after the first.
      maxAttempts: maxAttempts - 1,
      // A base of 0 would turn into NaN once the doubling overflows.
      baseMs: baseMs || 1,
      maxDelayMs: baseMs === 0 ? 0 : Math.min(maxDelayMs, MAX_DELAY),
    });
  } catch (error) {
    return refuse(error);
  }
}

async function unlessEnded(ctx: Context, result: unknown): Promise<void> {
  const [waiting, stop] = withCancel(ctx);
  await Promise.race([result, sleep(Infinity, waiting)]).finally(stop);
}

async function keepTrying<R>(
  fn: (ctx: Context, attempt: number) => R,
  ctx: Ctx | undefined,
  onError: RetryOptions["onError"],
  backoff: Record<"maxAttempts" | "baseMs" | "maxDelayMs", number>,
): Promise<Awaited<R>> {
  const context = asContext(ctx);
  // A signal of its own: a listener for each call on a shared one would cost quadratic time.
  const [retrying, giveUp] = withCancel(context);
  let pause: Promise<unknown> = proceed();

  async function attempt(index: number): Promise<Awaited<R>> {
    await pause;
    liveSource(retrying);
    try {
      return await fn(context, index);
    } catch (error) {
      throw new Failure(error);
    }
  }

  function beforePause(failure: unknown, index: number, delayMs: number): void {
    liveSource(retrying);
    // Unlike the bare timer beside it, a sleep never ends early, yields even at 0, and is counted.
    pause = Promise.all([
      unlessEnded(retrying, onError?.((failure as Failure).error, index, delayMs)),
      sleep(delayMs, retrying),
    ]);
    pause.catch(giveUp);
  }

  try {
    // Most calls succeed at once, and making a signal costs many times more than all the rest.
    const first = attempt(0);
    return await first.catch(() =>
      retryWithBackoff(retrying.signal, (_, index) => (index === 0 ? first : attempt(index)), {
        ...backoff,
        onError: beforePause,
      }),
    );
  } catch (error) {
    if (error instanceof Failure) throw error.error;
    liveSource(ctx);
    // If `onError` rejected, that is the reason.
    await pause;
    throw error;
  } finally {
    giveUp();
  }
}
