import { checkFunction } from "../runtime/arguments.js";
import { go } from "../runtime/go.js";
import { retainRecorder } from "./recording.js";
import type { TraceEvent } from "./trace-event.js";
import { Tracer } from "./tracer.js";

/** What {@link trace} gives. */
export interface Trace<R> {
  /** What the function returned. */
  result: R;
  /** Write `JSON.stringify(events)` to a file, and open that in Perfetto or `chrome://tracing`. */
  events: TraceEvent[];
}

/**
 * Runs `fn` as a goroutine, and records what every goroutine of this thread does until it ends:
 * when each runs, waits for its turn or is blocked, who wakes whom, and each preemption. If `fn`
 * fails, so does this call.
 */
export async function trace<R>(fn: () => R): Promise<Trace<Awaited<R>>> {
  checkFunction("fn", fn);
  const [recorder, release] = retainRecorder();
  const tracer = new Tracer(recorder);
  try {
    return { result: await go(fn), events: tracer.events };
  } finally {
    tracer.finish();
    release();
  }
}
