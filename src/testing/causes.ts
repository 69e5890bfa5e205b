/**
 * Says in one line why goroutines are stuck. Channels, pools, `WaitGroup` and `Cond` are watched
 * from outside, and only in the one run that is described, so that no other program pays for it.
 */
import { Channel } from "../chan/channel.js";
import { title } from "../debug/format.js";
import type { Recorder } from "../debug/recorder.js";
import type { Blockage, Call, Goroutine, Group } from "../debug/records.js";
import { Stack } from "../debug/stack.js";
import type { Wait } from "../runtime/wait.js";
import { Cond } from "../sync/cond.js";
import { WaitGroup } from "../sync/wait-group.js";
import { Slots } from "../tasks/slots.js";
import type { Cleanup } from "./cleanup.js";
import { placeOf } from "./places.js";
import type { Step } from "./steps.js";

/** The search for a cycle takes quadratic time, so it looks at no more calls than this. */
const MAX_LOCKED = 1000;

interface Use {
  readonly goroutine: Goroutine;
  readonly stack: Stack;
}

interface Stuck extends Use, Blockage {
  readonly wait: Wait;
  /** The `WaitGroup` or `Cond`, if it waits on one. */
  readonly subject: object | undefined;
}

/** `from` cannot go on before `to` does. */
interface Link {
  readonly from: Stuck;
  readonly to: Stuck;
  /** Where `to`'s goroutine took the lock; `undefined` if it is a writer that is only in line. */
  readonly took: Stack | undefined;
}

/** How a goroutine came to need a slot. */
interface Submission {
  readonly slots: Slots;
  readonly by: Goroutine;
}

function waiting({ goroutine, stack }: Use, doing = "waits"): string {
  return `${title(goroutine)} ${doing} at ${placeOf(stack)}`;
}

function isOver(goroutine: Goroutine): boolean {
  return goroutine.phase === "ended" && goroutine.calls.size === 0;
}

export class Causes {
  private readonly parkedCalls = new Map<Call, Pick<Stuck, "wait" | "subject">>();
  /** For each side of a channel, the last use of the other. For a `Cond`, its last signal. */
  private readonly lastUses = new WeakMap<object, Use>();
  private readonly counts = new WeakMap<object, number>();
  private readonly submissions = new Map<Goroutine | undefined, Submission>();
  private readonly awaits: Step[] = [];
  private subject: object | undefined = undefined;

  constructor(
    private readonly recorder: Recorder,
    private readonly group: Group,
    cleanup: Cleanup,
  ) {
    const use = (key: object): void => {
      this.lastUses.set(key, { goroutine: recorder.current(), stack: new Stack() });
    };
    const count = (key: object, n: number): void => {
      if (n > 0) use(key);
      this.counts.set(key, (this.counts.get(key) ?? 0) + n);
    };
    const waitOn = (subject: object): void => {
      this.subject = subject;
    };
    cleanup.watch(Channel.prototype, "take", ({ senders }) => use(senders));
    cleanup.watch(Channel.prototype, /* @__KEY__ */ "enqueue", ({ senders }) => use(senders));
    cleanup.watch(Channel.prototype, /* @__KEY__ */ "offer", ({ receivers }) => use(receivers));
    cleanup.watch(WaitGroup.prototype, "add", (key, [n = 1]) => count(key, n as number));
    cleanup.watch(WaitGroup.prototype, "go", (key) => count(key, 1));
    cleanup.watch(WaitGroup.prototype, "wait", waitOn);
    cleanup.watch(Cond.prototype, "signal", use);
    cleanup.watch(Cond.prototype, "broadcast", use);
    cleanup.watch(Cond.prototype, "wait", waitOn);
    cleanup.watch(Slots.prototype, "submit", (slots, [ticket]) => {
      const task = recorder.goroutineOf((ticket as Wait).promise);
      this.submissions.set(task, { slots, by: recorder.current() });
    });
  }

  parked(wait: Wait, call: Call): void {
    this.parkedCalls.set(call, { wait, subject: this.subject });
  }

  created(step: Step): void {
    if (step.kind === "await") this.awaits.push(step);
  }

  /** The likeliest to be the root of the others comes first. */
  find(): string | undefined {
    const stuck = [...this.group.goroutines].flatMap((goroutine) =>
      [...goroutine.calls].flatMap((call): Stuck[] => {
        const parked = this.parkedCalls.get(call);
        return call.blocked && parked ? [{ goroutine, ...call.blocked, ...parked }] : [];
      }),
    );
    if (stuck.length === 0) return this.unsettledPromise();
    const explanations: ((call: Stuck) => string | undefined)[] = [
      (call) => this.unreleasedLock(call),
      (call) => this.deserted(call, "chan send", isOver),
      (call) => this.missedSignal(call),
      (call) => this.unfinishedGroup(call),
      (call) => this.deserted(call, "chan send"),
      (call) => this.deserted(call, "chan receive"),
    ];
    let cause = this.lockCycle(stuck.filter(({ lock }) => lock !== undefined).slice(0, MAX_LOCKED));
    for (const explain of explanations) for (const call of stuck) cause ??= explain(call);
    return cause ?? this.nestedTasks(stuck);
  }

  /** Of the awaits that began last, the first is the innermost, for which the others only wait. */
  private unsettledPromise(): string | undefined {
    if ([...this.group.goroutines].some(({ calls }) => calls.size > 0)) return undefined;
    const pending = this.awaits.filter(({ takenAt }) => takenAt === Infinity);
    const { madeIn } = pending.at(-1) ?? {};
    const step = pending.find((other) => other.madeIn === madeIn);
    if (step?.stack === undefined) return undefined;
    return `Still pending: ${title(step.goroutine)} awaits a promise at ${placeOf(step.stack)}.`;
  }

  private linksFrom(from: Stuck, stuck: Stuck[]): Link[] {
    const holds = this.recorder.holds.of(from.lock as object);
    const onlyReaders = [...holds.values()].every(({ mode }) => mode === "read lock");
    if (from.on === "RWMutex.rLock" && onlyReaders) {
      const writers = stuck.filter(({ lock, on }) => lock === from.lock && on !== from.on);
      return writers.map((to) => ({ from, to, took: undefined }));
    }
    // One goroutine may have several calls stuck, and then another's is the likelier holder.
    const nearness = (call: Stuck): number =>
      Number(call.lock === from.lock) + Number(call === from);
    return stuck
      .filter(({ goroutine }) => holds.has(goroutine))
      .sort((a, b) => nearness(a) - nearness(b))
      .map((to) => ({ from, to, took: holds.get(to.goroutine)?.stack }));
  }

  private lockCycle(stuck: Stuck[]): string | undefined {
    const seen = new Set<Stuck>();
    const follow = (call: Stuck, path: Link[]): Link[] | undefined => {
      const start = path.findIndex(({ from }) => from === call);
      if (start >= 0) return path.slice(start);
      if (seen.has(call)) return undefined;
      seen.add(call);
      let cycle: Link[] | undefined;
      for (const link of this.linksFrom(call, stuck)) cycle ??= follow(link.to, [...path, link]);
      return cycle;
    };
    let cycle: Link[] | undefined;
    for (const call of stuck) cycle ??= follow(call, []);
    if (cycle === undefined) return undefined;
    const clauses = cycle.map(({ from, to, took }) =>
      took === undefined
        ? `${waiting(from, "waits to read")} behind the writer ${title(to.goroutine)}`
        : `${waiting(from)} for a lock that ${title(to.goroutine)} took at ${placeOf(took)}`,
    );
    const behindWriter = cycle.some(({ took }) => took === undefined);
    return `${behindWriter ? "A waiting writer holds a reader back" : "Lock cycle"}: ${clauses.join("; ")}.`;
  }

  private unreleasedLock(call: Stuck): string | undefined {
    const holds = call.lock === undefined ? [] : [...this.recorder.holds.of(call.lock)];
    const [holder, hold] = holds.find(([goroutine]) => isOver(goroutine)) ?? [];
    if (holder === undefined || hold === undefined) return undefined;
    const taken = `${title(holder)} took at ${placeOf(hold.stack)}`;
    return `Never released: ${waiting(call)} for a ${hold.mode} that ${taken} and ended with.`;
  }

  private deserted(
    call: Stuck,
    on: "chan send" | "chan receive",
    fits: (peer: Goroutine) => boolean = () => true,
  ): string | undefined {
    if (call.on !== on) return undefined;
    let last: Use | undefined;
    for (let place = call.wait.places; place !== undefined; place = place.sibling) {
      last ??= place.queue && this.lastUses.get(place.queue);
    }
    const [peer, verb] = on === "chan send" ? ["receiver", "send"] : ["sender", "receive"];
    const opening = `No ${peer}: ${waiting(call, `waits to ${verb}`)}`;
    if (last === undefined) return fits(call.goroutine) ? `${opening}, and none came.` : undefined;
    if (!fits(last.goroutine)) return undefined;
    const fate = isOver(last.goroutine) ? "ended" : "moved on";
    const who = `the channel's last ${peer}, ${title(last.goroutine)}`;
    return `${opening}, but ${who}, ${fate} after its last try at ${placeOf(last.stack)}.`;
  }

  private missedSignal(call: Stuck): string | undefined {
    const last = call.on === "Cond.wait" && this.lastUses.get(call.subject as object);
    if (!last) return undefined;
    const signal = `${title(last.goroutine)} at ${placeOf(last.stack)}`;
    return `Missed signal: ${waiting(call)} on a Cond whose last signal, from ${signal}, did not wake it.`;
  }

  /** Finds a pool in which every task that holds a slot has asked it for another. */
  private nestedTasks(stuck: Stuck[]): string | undefined {
    const askers = new Map<Slots, Set<Goroutine>>();
    for (const { goroutine, stack } of stuck) {
      const { slots, by } = this.submissions.get(goroutine) ?? {};
      if (!slots || goroutine.phase !== "new" || by?.phase !== "live") continue;
      if (this.submissions.get(by)?.slots !== slots) continue;
      const holders = (askers.get(slots) ?? new Set()).add(by);
      askers.set(slots, holders);
      if (holders.size < slots.running) continue;
      const opening = waiting({ goroutine: by, stack }, "holds a slot and waits for another");
      return `Nested tasks: ${opening}, as does every task that could free one.`;
    }
    return undefined;
  }

  private unfinishedGroup(call: Stuck): string | undefined {
    const last = call.on === "WaitGroup.wait" && this.lastUses.get(call.subject as object);
    if (!last) return undefined;
    const count = this.counts.get(call.subject as object);
    return `The WaitGroup's count is still ${count}: ${waiting(call)}, and it was last raised at ${placeOf(last.stack)}.`;
  }
}
