/**
 * See what goroutines are doing: a dump of where each is blocked, and a trace over time.
 *
 * @module gopark/debug
 */
import { enableIfEnvironmentAsks } from "./recording.js";

export { dump, goroutines } from "./dump.js";
export { disable, enable } from "./recording.js";
export type { GoroutineInfo, HolderInfo, WaitInfo } from "./snapshot.js";
export { type Trace, trace } from "./trace.js";
export type { TraceEvent } from "./trace-event.js";

enableIfEnvironmentAsks();
