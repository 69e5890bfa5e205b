import { Panic } from "../runtime/errors.js";
import { formatDump } from "./format.js";
import { recorder } from "./recording.js";
import { type GoroutineInfo, snapshot } from "./snapshot.js";

/**
 * The goroutines of this thread, by number; inside `synctest`, only those of the test. Panics
 * unless recording is on, since an empty list would say that nothing is stuck.
 */
export function goroutines(): GoroutineInfo[] {
  if (recorder === undefined) {
    throw new Panic("goroutines are not being recorded: call enable(), or set GOPARK_DEBUG=1");
  }
  return snapshot(recorder, recorder.current().group);
}

/** {@link goroutines} as text, like Go's goroutine dump. Long runs of equal entries are counted. */
export function dump(): string {
  return formatDump(goroutines());
}
