/** Blocked calls that nothing can ever wake, since nothing else refers to what they wait on. */
export interface GoroutineLeak {
  /** Tells it from a forgotten `cancel`. */
  kind: "goroutine";
  /** What they wait on, such as `"chan send"`. */
  on: string;
  /** The functions that await them, innermost first. Empty unless exactly one does. */
  stack: readonly string[];
  /** How many were found since the last report of this stack. */
  count: number;
}

/** A place that makes contexts which nobody cancels. */
export interface ContextLeak {
  /** Tells it from a leaked goroutine. */
  kind: "context";
  /** Where they are made: your frames, innermost first. */
  stack: readonly string[];
  /** How many are live. Where several places share a parent, each one's share is an estimate. */
  count: number;
}

/** What `monitor` reports. */
export type Leak = GoroutineLeak | ContextLeak;
