/** One event in the Trace Event format, which Perfetto and `chrome://tracing` read. */
export interface TraceEvent {
  /** A state such as `running` or `blocked: sleep`, or `go`, `wake` or `preempt`. */
  name: string;
  /** `running`, `runnable`, `blocked` or `awaiting` for a span; `scheduler` for the rest. */
  cat: string;
  /** `X` is a span, `s` and `f` are the ends of an arrow, `i` an instant, and `M` names a track. */
  ph: "X" | "s" | "f" | "i" | "M";
  /** Microseconds of real time since the trace began. */
  ts: number;
  /** The length of a span, in microseconds. */
  dur?: number;
  /** Always 1. */
  pid: number;
  /** The track: one for each goroutine. */
  tid: number;
  /** Pairs the ends of an arrow. */
  id?: number;
  /** Ties the head of an arrow to the span that it lies in. */
  bp?: "e";
  /** Draws an instant across all tracks. */
  s?: "p";
  /** The colour of a span in `chrome://tracing`. */
  cname?: string;
  /** A track's name, or the line at which a goroutine is blocked. */
  args?: Record<string, string | number>;
}
