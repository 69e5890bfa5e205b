import { describe } from "../../runtime/arguments.js";

/** How a thread came to an end. */
export interface ThreadEnd {
  /** Completes the sentence "the thread …". */
  fate: string;
  cause?: unknown;
  /** Nobody asked for this end, so somebody must hear of it. */
  crash?: boolean;
  /** It was given up for being slow to load, which the next thread may not be. */
  slow?: boolean;
}

/** A worker can throw anything, and `String` throws on some objects. */
function describeCrash(thrown: unknown): string {
  return typeof thrown?.toString === "function" ? String(thrown) : describe(thrown);
}

export function endOfExit(code: number, crash: { error: unknown } | undefined): ThreadEnd {
  if (crash === undefined) return { fate: `exited with code ${code}`, crash: code !== 0 };
  return { fate: `failed with ${describeCrash(crash.error)}`, cause: crash.error, crash: true };
}
