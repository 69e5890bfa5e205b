/**
 * Goroutines on worker threads: work stealing, hand-off and preemption, with contexts and channels
 * that cross threads.
 *
 * @module gopark/threads
 */
export { AtomicInt } from "./atomic-int.js";
export type { Callable, Cloneable, Cloned, Whole } from "./cloned.js";
export { ThreadLostError } from "./errors.js";
export { Threads } from "./home/threads.js";
export { transfer } from "./transfer.js";
export type {
  Crossing,
  Given,
  TaskArguments,
  TaskItem,
  Tasks,
  ThreadOptions,
  ThreadsMapOptions,
  ThreadsOptions,
  ThreadsStats,
  Yielded,
} from "./types.js";
export { blocking, serve } from "./worker/serve.js";
