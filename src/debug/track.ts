import { title } from "./format.js";
import type { Call, Goroutine } from "./records.js";
import type { TraceEvent } from "./trace-event.js";

const COLOURS = {
  running: "thread_state_running",
  runnable: "thread_state_runnable",
  blocked: "thread_state_iowait",
  awaiting: "grey",
};

/** A pause of fewer microseconds between two runs is only an `await` of something already there. */
const SHORTEST_AWAIT = 50;

interface Span {
  readonly state: keyof typeof COLOURS;
  readonly start: number;
  readonly blocked?: Call["blocked"];
}

/** One goroutine's row in a trace: spans that follow one another without overlap. */
export class Track {
  /** Arrows that will land on its next run. */
  private readonly arrivals: Pick<TraceEvent, "name" | "id">[] = [];
  /** Kept as they change, since looking through a goroutine's calls at each event is quadratic. */
  private readonly runnable = new Set<Call>();
  private span: Span | undefined = undefined;
  private lastRun: TraceEvent | undefined = undefined;
  private drawnUntil = 0;

  constructor(
    private readonly goroutine: Goroutine,
    private readonly tid: number,
    private readonly events: TraceEvent[],
  ) {
    const name = title(goroutine);
    this.emit({ ph: "M", name: "thread_name", ts: 0, args: { name } });
    this.emit({ ph: "M", name: "thread_sort_index", ts: 0, args: { sort_index: goroutine.id } });
    for (const call of goroutine.calls) this.note(call);
  }

  /** Takes in a change to one of its calls. */
  note(call: Call): void {
    if (call.blocked === undefined && this.goroutine.calls.has(call)) this.runnable.add(call);
    else this.runnable.delete(call);
  }

  /** It has been running since `since`. `again` says that no other has run since it last did. */
  run(since: number, again: boolean): void {
    const { span, lastRun } = this;
    const start = Math.max(since, span?.start ?? this.drawnUntil);
    if (again && span?.state === "awaiting" && lastRun && start - span.start < SHORTEST_AWAIT) {
      this.span = { state: "running", start: lastRun.ts };
    } else {
      this.close(start);
      this.lastRun = undefined;
      this.span = { state: "running", start };
    }
    for (const arrow of this.arrivals.splice(0))
      this.emit({ ...arrow, ph: "f", bp: "e", ts: start });
  }

  /** It is not running: draws whatever its calls say that it is doing instead. */
  rest(now: number): void {
    const next = this.restingSpan(now);
    if (next?.state === this.span?.state && next?.blocked === this.span?.blocked) return;
    this.close(now);
    this.span = next;
  }

  /** Draws an arrow from this track, which is running, to the next run of `woken`. */
  wakes(woken: Track, name: string, id: number, now: number): void {
    this.emit({ ph: "s", name, id, ts: now });
    woken.arrivals.push({ name, id });
  }

  close(now: number): void {
    const { span } = this;
    if (span === undefined) return;
    this.span = undefined;
    this.drawnUntil = now;
    const { state, start, blocked } = span;
    if (state === "running" && this.lastRun !== undefined) {
      this.lastRun.dur = now - start;
      return;
    }
    const at = blocked?.stack.read().frames[0];
    const event = this.emit({
      ph: "X",
      name: blocked ? `blocked: ${blocked.on}` : state,
      cat: state,
      ts: start,
      dur: now - start,
      cname: COLOURS[state],
      ...(at && { args: { at } }),
    });
    this.lastRun = state === "running" ? event : undefined;
  }

  private restingSpan(start: number): Span | undefined {
    if (this.runnable.size > 0) return { state: "runnable", start };
    const [oldest] = this.goroutine.calls;
    if (oldest !== undefined) return { state: "blocked", start, blocked: oldest.blocked };
    return this.goroutine.phase === "live" ? { state: "awaiting", start } : undefined;
  }

  private emit(fields: Omit<TraceEvent, "pid" | "tid" | "cat"> & { cat?: string }): TraceEvent {
    const event = { cat: "scheduler", pid: 1, tid: this.tid, ...fields };
    this.events.push(event);
    return event;
  }
}
