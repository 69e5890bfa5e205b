/**
 * The life of a call, from `go` to its one outcome, and of the pool, up to its close.
 *
 * - A call settles once. Whatever comes second, result or cancellation, finds it settled.
 * - The process is held open exactly while a call is unsettled or a close is under way.
 */
import { MessageChannel } from "node:worker_threads";
import { watch } from "../../runtime/cancellation.js";
import { excuseIfQuiet } from "../../runtime/failures.js";
import { schedule, settled } from "../../runtime/scheduler.js";
import { wakeAll } from "../../runtime/wait.js";
import { WaitQueue, waitKind } from "../../runtime/wait-queue.js";
import { ThreadLostError } from "../errors.js";
import type { ThreadsStats } from "../types.js";
import { Balancer } from "./balancer.js";
import { type Call, endOf, type Governor } from "./call.js";
import { Crashes, lossOf } from "./crashes.js";
import { Crew } from "./crew.js";
import { FREEZE_PROOF, RealTimer } from "./real-timer.js";
import type { Settings } from "./settings.js";
import type { Thread, ThreadEnd, ThreadEvents } from "./thread.js";
import { TERMINATE_AFTER } from "./watchdog.js";

const CALLING = waitKind("Threads.go");
/** A call fails once this many threads have died before starting it: it may be too large for them. */
const MAX_THREADS_LOST = 3;
/** With this many such deaths and no result between them, it is the entry file that is to blame. */
const MAX_DEATHS_WITHOUT_RESULT = 3 * MAX_THREADS_LOST;

export class Dispatcher implements ThreadEvents {
  /** Draining waits for the calls, lingering for cancelled ones to return, ending for the exits. */
  phase: "open" | "draining" | "lingering" | "ending" | "ended" = "open";
  /** Woken when the phase becomes "ended". */
  readonly closers = new WaitQueue();
  private readonly crew: Crew;
  private readonly balancer: Balancer;
  private readonly crashes: Crashes;
  /** Only its `ref` is used: one handle to switch is cheaper than one for each thread. */
  private readonly anchor = new MessageChannel().port1;
  private readonly closeTimer = new RealTimer(() => this.advanceClose(true), FREEZE_PROOF);
  private unsettled = 0;
  private preemptions = 0;
  private deathsSinceResult = 0;
  private changePending = false;

  constructor(readonly settings: Settings) {
    this.crashes = new Crashes(settings.entry, settings.onError);
    this.crew = new Crew(settings, this);
    this.balancer = new Balancer(this.crew, () => this.changed());
  }

  submit(call: Call): Promise<unknown> {
    if (this.unsettled++ === 0) this.anchor.ref();
    const promise = call.park(CALLING, undefined);
    if (call.governors !== undefined) {
      for (const governor of call.governors) {
        governor.stop = watch(governor.source, () => this.cancel(call, governor));
      }
    }
    this.balancer.enqueue(call);
    if (this.changePending) return promise;
    // A free thread starts at once, even if the caller goes on computing. Other calls are batched.
    if (this.balancer.hasFreeProc) this.changed();
    else this.changeSoon();
    return promise;
  }

  setProcs(procs: number): void {
    this.settings.setProcs(procs);
    for (const thread of this.crew.shed()) this.balancer.recall(thread);
    this.changed();
  }

  close(): void {
    if (this.phase !== "open") return;
    this.phase = "draining";
    this.anchor.ref();
    this.changed();
  }

  /** Rejects every call that has not started. */
  rejectWaiting(error: unknown): void {
    const { balancer } = this;
    for (const thread of this.crew.holders) balancer.recall(thread, thread.queue.recoverable());
    for (let call = balancer.next(); call !== undefined; call = balancer.next()) {
      this.finished(call, error, true);
    }
    if (this.phase === "draining") this.changeSoon();
  }

  stats(): ThreadsStats {
    const { crew, balancer } = this;
    const living = [...crew.threads].filter((thread) => thread.phase !== "ending");
    let localQueue = 0;
    let running = 0;
    for (const { queue } of living) {
      const waiting = queue.recoverable().length;
      localQueue += waiting;
      running += queue.size - waiting;
    }
    return {
      procs: this.settings.procs,
      threads: living.length,
      running,
      localQueue,
      globalQueue: balancer.waiting,
      steals: balancer.steals,
      handoffs: crew.handoffs,
      preemptions: this.preemptions,
    };
  }

  finished(call: Call, outcome: unknown, failed: boolean): void {
    this.balancer.dequeue(call);
    call.release();
    if (!failed) this.deathsSinceResult = 0;
    else if (outcome instanceof ThreadLostError) this.crashes.heardBy(call);
    this.settle(call, outcome, failed);
  }

  away(thread: Thread): void {
    this.balancer.recall(thread);
    this.crew.handOff(thread);
  }

  preempted(): void {
    this.preemptions++;
  }

  lost(thread: Thread, end: ThreadEnd): void {
    this.crew.lose(thread, end);
    const unstarted = this.balancer.recall(thread, thread.queue.recoverable());
    const doomed = thread.queue.all();
    if (thread.served && doomed.length === 0 && unstarted.length > 0) {
      doomed.push(...unstarted.filter((call) => ++call.threadsLost >= MAX_THREADS_LOST));
      if (++this.deathsSinceResult >= MAX_DEATHS_WITHOUT_RESULT) {
        const why = `the thread ${end.fate} before its first call, again and again`;
        this.crew.failToStart(why, end.cause);
      }
    }
    if (end.crash && doomed.every((call) => call.settled)) {
      this.crashes.unheard(end, unstarted[0] ?? this.balancer.next());
    }
    for (const call of doomed) {
      this.finished(call, lossOf(`${call.name}() was lost: its thread`, end), true);
    }
  }

  crashed(end: ThreadEnd): void {
    this.crashes.unheard(end);
  }

  exited(thread: Thread): void {
    this.crew.threads.delete(thread);
    this.changed();
  }

  changed(): void {
    const { balancer, crew } = this;
    balancer.balance();
    if (balancer.waiting > 0 && crew.startFailure) this.rejectWaiting(crew.startFailure);
    this.crashes.review();
    crew.trim();
    if (this.phase !== "open") this.advanceClose(false);
  }

  private changeSoon(): void {
    if (this.changePending) return;
    this.changePending = true;
    settled.then(() => {
      this.changePending = false;
      this.changed();
    });
  }

  private cancel(call: Call, governor: Governor): void {
    // One cancellation may end two of its contexts, and the first has then withdrawn it.
    if (call.governors === undefined) return;
    const error = governor.source.reason();
    const thread = call.place === undefined ? this.balancer.whereabouts.get(call) : undefined;
    if (thread === undefined || thread.queue.withdraw(call)) {
      this.finished(call, error, true);
    } else {
      this.settle(call, error, true);
      thread.cancel(call, endOf(governor));
    }
    this.changeSoon();
  }

  private settle(call: Call, outcome: unknown, failed: boolean): void {
    if (call.settled) return;
    call.settled = true;
    if (call.operations !== undefined) for (const withdraw of call.operations) withdraw();
    call.channels = call.operations = undefined;
    if (--this.unsettled === 0 && this.phase === "open") this.anchor.unref();
    call.unpark(undefined);
    if (!failed) {
      call.ready(outcome);
      return;
    }
    // A lost thread is no goroutine's ending, whatever it was that killed the thread.
    if (!(outcome instanceof ThreadLostError)) excuseIfQuiet(call.promise, outcome);
    schedule(call.decide(outcome, true));
  }

  /** @param timedOut The current phase has had its time. */
  private advanceClose(timedOut: boolean): void {
    const { closeTimer } = this;
    const threads = [...this.crew.threads];
    if (this.phase === "draining" && this.unsettled === 0) {
      this.phase = "lingering";
      closeTimer.arm(this.settings.stuckAfter);
    }
    if (this.phase === "lingering") {
      if (!timedOut && threads.some((thread) => thread.runsCancelledCalls())) return;
      this.phase = "ending";
      this.balancer.stop();
      closeTimer.clear();
      // Time to quit, and then to be terminated. Only a native call can outlast both.
      closeTimer.arm(2 * TERMINATE_AFTER);
      for (const thread of threads) thread.quit();
      this.advanceClose(false);
    } else if (this.phase === "ending" && (timedOut || threads.length === 0)) {
      this.phase = "ended";
      closeTimer.clear();
      this.anchor.close();
      wakeAll(this.closers);
    }
  }
}
