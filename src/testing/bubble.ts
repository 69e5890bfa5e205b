/**
 * One run of `synctest`. It takes one step in each turn of the event loop: by then the microtask
 * queue is empty, so the goroutine that ran last is a candidate again, or is known to be blocked.
 */
import { DEADLOCK, formatDump, formatDuration } from "../debug/format.js";
import type { Recorder } from "../debug/recorder.js";
import { type Director, type Goroutine, Group } from "../debug/records.js";
import { snapshot } from "../debug/snapshot.js";
import { DeadlockError } from "../runtime/errors.js";
import { afterTurn, realNow } from "../runtime/event-loop.js";
import type { FailureHolder } from "../runtime/hook.js";
import type { Runnable } from "../runtime/run-queue.js";
import { NO_ARGUMENTS, Task } from "../runtime/task.js";
import { wakeAll } from "../runtime/wait.js";
import { WaitQueue } from "../runtime/wait-queue.js";
import type { Cleanup } from "./cleanup.js";
import { LeakError, TimeLimitError } from "./errors.js";
import { seededRandom } from "./random.js";
import { RealWork } from "./real-work.js";
import { takeUnhandledRejections } from "./rejections.js";
import { type Schedule, scheduleFor } from "./schedule.js";
import { VirtualClock } from "./virtual-clock.js";
import { PATIENCE } from "./work.js";

/** Steps that goroutines get to finish in once `fn` has ended; one that needs more never stops. */
const WIND_DOWN_STEPS = 100_000;
/** Added for each goroutine that is left then, since a crowd needs more. */
const WIND_DOWN_STEPS_EACH = 100;
/** After this many timers in a row have woken nobody, unreferenced ones are given up on. */
const FRUITLESS_TIMERS = 1000;
/** `shouldYield` is true at one call in this many: real time would spoil a replay. */
const YIELD_EVERY = 64;
/** Real milliseconds of waiting that earn a warning: below the 5 s at which runners give up. */
const WARN_AFTER = 3000;
/** Jumps of the clock that earn a warning: a real second or two, and more than a day of seconds. */
const WARN_AFTER_JUMPS = 200_000;
/** The time limit of a test that sets none. */
const YEAR = 365 * 24 * 60 * 60 * 1000;

export class Bubble implements Director {
  /** Calls to `settled`. */
  readonly settling = new WaitQueue();
  private readonly group: Group = new Group(this);
  private readonly realSetTimeout = globalThis.setTimeout;
  private readonly realClearTimeout = globalThis.clearTimeout;
  private readonly runnable: Schedule;
  private readonly clock: VirtualClock;
  private readonly work: RealWork;
  private readonly failureHolders: FailureHolder[] = [];
  private outcome: { value: unknown } | { error: unknown } | undefined = undefined;
  private timerQueued = false;
  private fruitlessTimers = 0;
  private stepsLeft: number | undefined = undefined;
  private jumps = 0;
  private yieldCalls = 0;
  /** In real time; set while there is nothing to do but wait for real work. */
  private stuckSince: number | undefined = undefined;
  private warned = false;
  private interrupt: (() => void) | undefined = undefined;

  /** Takes over the process until `cleanup` is run. */
  constructor(
    private readonly recorder: Recorder,
    private readonly seed: number | undefined,
    private readonly timeLimit: number | undefined,
    cleanup: Cleanup,
  ) {
    const inside = (): boolean => recorder.current().group === this.group;
    this.runnable = scheduleFor(seed);
    this.clock = new VirtualClock(inside, cleanup);
    this.work = new RealWork(inside, () => this.interrupt?.(), cleanup);
    takeUnhandledRejections((error) => this.fail(error), cleanup);
    if (seed !== undefined) {
      const [seeded, real] = [seededRandom(seed, "Math.random"), Math.random];
      cleanup.replace(Math, "random", () => (inside() ? seeded() : real()));
    }
    cleanup.defer(() => {
      this.group.closed = true;
    });
  }

  now(): number {
    return this.clock.elapsed;
  }

  schedule(runnable: Runnable, goroutine: Goroutine): void {
    this.fruitlessTimers = 0;
    this.runnable.push(runnable, goroutine);
    this.interrupt?.();
  }

  shouldYield(): boolean {
    return ++this.yieldCalls % YIELD_EVERY === 0;
  }

  external(promise: Promise<unknown>): void {
    this.work.add(promise, "external work or a Threads call");
  }

  holdFailures(holder: FailureHolder): void {
    this.failureHolders.push(holder);
  }

  /** Runs `fn` as the main goroutine, and everything that it starts, to the end. */
  async run(fn: () => unknown): Promise<unknown> {
    const main = this.recorder.enter(
      this.group,
      () => new Task(fn, NO_ARGUMENTS, undefined, "main"),
    );
    main.result.then(
      (value) => {
        this.outcome ??= { value };
      },
      (error) => this.fail(error),
    );
    main.start();
    for (let next = this.step(); next !== "end"; next = this.step()) {
      if (next === "wait") await this.pause();
      else this.stuckSince = undefined;
      await new Promise<void>(afterTurn);
    }
    return this.verdict();
  }

  /** The first failure wins, even over a result. */
  private fail(error: unknown): void {
    if (!this.failed()) this.outcome = { error };
  }

  private failed(): boolean {
    return this.outcome !== undefined && "error" in this.outcome;
  }

  private step(): "go on" | "wait" | "end" {
    const timerDue = this.clock.untilNext <= 0;
    if (timerDue && this.seed !== undefined) this.queueTimer();
    if (this.runnable.length > 0 || timerDue) {
      if (this.outcome !== undefined && !this.spendWindDownStep()) return "end";
      if (this.runnable.length > 0) this.runnable.shift().resume();
      else this.fireTimer();
      return "go on";
    }
    if (this.failed() || (this.outcome !== undefined && this.group.goroutines.size === 0)) {
      return "end";
    }
    return this.stepWhileAllBlocked();
  }

  private spendWindDownStep(): boolean {
    this.stepsLeft ??= WIND_DOWN_STEPS + WIND_DOWN_STEPS_EACH * this.group.goroutines.size;
    return this.stepsLeft-- > 0;
  }

  private stepWhileAllBlocked(): "go on" | "wait" | "end" {
    const stuckFor = this.stuckSince === undefined ? 0 : realNow() - this.stuckSince;
    const work = this.work.check(stuckFor);
    if (work?.state === "busy") return this.waitFor(work.what, stuckFor);
    // What has just been closed or cancelled may still owe a callback in this turn.
    if (this.work.takeStirred()) return "go on";
    if (this.settling.length > 0) {
      wakeAll(this.settling);
      return "go on";
    }
    // As in Go, time stops when the main goroutine ends.
    if (this.outcome === undefined && this.timerWorthWaitingFor()) {
      this.jump();
      return "go on";
    }
    if (work !== undefined && this.outcome === undefined) return this.waitFor(work.what, stuckFor);
    // Some real work leaves no sign, such as an `import()` that goes through a test runner.
    const mayWake = work !== undefined || this.group.awaitsUnknown();
    return mayWake && stuckFor < PATIENCE ? this.waitFor("a promise", stuckFor) : "end";
  }

  private timerWorthWaitingFor(): boolean {
    if (this.clock.untilNext === Infinity) return false;
    if (this.fruitlessTimers < FRUITLESS_TIMERS) return true;
    if (!this.clock.hasReferencedTimer()) return false;
    this.fruitlessTimers = 0;
    return true;
  }

  private jump(): void {
    const { timeLimit = YEAR } = this;
    if (this.now() + this.clock.untilNext > timeLimit) {
      const limit = formatDuration(timeLimit);
      this.fail(new TimeLimitError(this.report(`virtual time would pass its limit of ${limit}`)));
      return;
    }
    // Only a warning, since any tick may be the one that ends the wait.
    if (++this.jumps === WARN_AFTER_JUMPS && this.timeLimit === undefined) {
      const headline =
        `synctest is still firing timers after ${formatDuration(this.now())} of virtual time. ` +
        "A ticker or an interval may be hiding a deadlock: stop it, or set timeLimit.";
      process.emitWarning(this.report(headline));
    }
    this.fireTimer();
  }

  /** A timer that is due races with the goroutines that earlier ones of the same instant woke. */
  private queueTimer(): void {
    if (this.timerQueued) return;
    this.timerQueued = true;
    const turn = {
      resume: (): void => {
        this.timerQueued = false;
        if (this.clock.untilNext <= 0) this.fireTimer();
      },
    };
    this.runnable.push(turn, turn);
  }

  private fireTimer(): void {
    this.fruitlessTimers++;
    try {
      this.clock.fireNext();
    } catch (error) {
      this.fail(error);
    }
  }

  private waitFor(what: string, stuckFor: number): "wait" {
    this.stuckSince ??= realNow();
    if (stuckFor > WARN_AFTER && !this.warned) {
      this.warned = true;
      const advice = "If nobody is waiting for it, close it or unref() it.";
      process.emitWarning(this.report(`synctest is still waiting for ${what}. ${advice}`));
    }
    return "wait";
  }

  /** Sockets give no sign when they fall idle, so this also ends by itself. */
  private async pause(): Promise<void> {
    const { realSetTimeout, realClearTimeout } = this;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.interrupt = resolve;
      timer = realSetTimeout(resolve, 1);
    });
    this.interrupt = undefined;
    realClearTimeout(timer);
  }

  private verdict(): unknown {
    for (const holder of this.failureHolders)
      for (const error of holder.unheard()) this.fail(error);
    const { outcome } = this;
    if (outcome === undefined) throw new DeadlockError(this.report(DEADLOCK));
    if ("error" in outcome) throw outcome.error;
    const { size } = this.group.goroutines;
    if (size === 0) return outcome.value;
    const left = size === 1 ? "1 goroutine has" : `${size} goroutines have`;
    throw new LeakError(this.report(`the test has returned, but ${left} not finished`));
  }

  private report(headline: string): string {
    return `${headline}\n\n${formatDump(snapshot(this.recorder, this.group))}`;
  }
}
