import {
  MessageChannel,
  type MessagePort,
  receiveMessageOnPort,
  type Worker,
} from "node:worker_threads";
import { describe } from "../../runtime/arguments.js";
import { cannotCross } from "../clone.js";
import { unpackError } from "../pack-error.js";
import * as wire from "../protocol.js";
import { ResultRing } from "../result-ring.js";
import type { Call } from "./call.js";
import { ChannelHost } from "./channel-host.js";
import { LocalQueue } from "./local-queue.js";
import { RealTimer } from "./real-timer.js";
import type { Settings } from "./settings.js";
import { startWorker } from "./start-worker.js";
import { TERMINATE_AFTER, Watchdog, type Watched } from "./watchdog.js";

/** Messages read at one go. Reading them directly costs half of what an event for each would. */
const DRAIN_LIMIT = 1024;

/** A worker can throw anything, and `String` throws on some objects. */
function describeCrash(thrown: unknown): string {
  return typeof thrown?.toString === "function" ? String(thrown) : describe(thrown);
}

/** What a thread tells the scheduler. */
export interface ThreadEvents {
  /** `call` has left its thread, with this outcome. It may have been cancelled before. */
  finished(call: Call, outcome: unknown, failed: boolean): void;
  /** The thread is blocked or stuck. */
  away(thread: Thread): void;
  /** The thread is stuck, and is about to be terminated. */
  preempted(): void;
  /** The thread will run nothing more. `fate` completes the sentence "the thread …". */
  lost(thread: Thread, fate: string, cause: unknown): void;
  exited(thread: Thread): void;
  /** Something has happened that may let calls move. */
  changed(): void;
}

/** Home's end of one worker. It never holds the process open. */
export class Thread implements Watched {
  phase: "starting" | "ready" | "ending" = "starting";
  /** Whether the entry file got as far as serving. */
  served = false;
  private readonly cells = wire.newCells();
  readonly queue = new LocalQueue(this.cells);
  private readonly results = new ResultRing(this.cells);
  private readonly worker: Worker;
  private readonly port: MessagePort;
  private readonly host = new ChannelHost(this.queue, (answer) => this.answer(answer));
  private readonly watchdog: Watchdog;
  /** Limits how long starting, and later quitting, may take. */
  private readonly patience = new RealTimer(() => this.outOfPatience());
  private readonly cancelled = new Set<Call>();
  private blocking = false;
  private batch: wire.ToWorker | undefined = undefined;
  private transfers: ArrayBuffer[] | undefined = undefined;
  private herald: wire.Herald | undefined = undefined;

  constructor(
    private readonly settings: Settings,
    private readonly events: ThreadEvents,
  ) {
    const { port1, port2 } = new MessageChannel();
    this.port = port1;
    try {
      this.worker = startWorker(settings, this.cells, port2);
    } catch (error) {
      port1.close();
      throw error;
    }
    this.watchdog = new Watchdog(this, settings.stuckAfter);
    this.patience.arm(settings.startLimit);

    port1.on("message", (message: wire.ToHome) => {
      this.receive(message);
      this.drain();
    });
    port1.on("messageerror", (error) => {
      this.unreadable(error);
      this.drain();
    });
    let crash: { error: unknown } | undefined;
    this.worker.on("error", (error) => {
      crash ??= { error };
    });
    this.worker.on("exit", (code) => {
      // Results that were posted before the end have not been delivered yet.
      this.read(Infinity);
      const fate = crash ? `failed with ${describeCrash(crash.error)}` : `exited with code ${code}`;
      this.lose(fate, crash?.error);
      this.patience.clear();
      port1.close();
      events.exited(this);
    });
    port1.unref();
    this.worker.unref();
  }

  /** Whether it is known to be unable to start calls. */
  get away(): boolean {
    return this.blocking || this.watchdog.stuck;
  }

  /** Puts `call` in the local run queue. The worker hears of it at the next {@link flush}. */
  stage(call: Call): void {
    this.queue.push(call);
    this.batch ??= [wire.CALLS];
    (this.batch as unknown[]).push(call.payload);
    // Only an idle thread is given a call with transfers, so there is one at most.
    this.transfers ??= call.transfers;
  }

  flush(coreToSpare: boolean): void {
    const { batch, transfers } = this;
    if (batch === undefined) return;
    this.batch = this.transfers = undefined;
    this.cells[wire.MAY_POLL] = coreToSpare ? 1 : 0;
    try {
      this.post(batch, transfers);
    } catch {
      this.postSingly(batch.slice(1) as wire.PostedCall[], transfers);
    }
  }

  /** Tells the worker that a context of `call`, which it has started, has ended. */
  cancel(call: Call, end: wire.ContextEnd): void {
    this.post([wire.CONTEXT_ENDED, call.seq, end]);
    this.cancelled.add(call);
    this.watchdog.cancelled();
  }

  /** Ends the thread, letting it flush its output if it is able to. */
  quit(): void {
    if (this.phase === "ending") return;
    if (this.phase === "ready" && !this.away) this.post([wire.QUIT]);
    else this.worker.terminate();
    this.lose("was closed");
    this.patience.arm(TERMINATE_AFTER);
  }

  drain(): void {
    this.read(DRAIN_LIMIT);
    this.events.changed();
  }

  ping(): void {
    this.post([wire.PING]);
  }

  runsCancelledCalls(): boolean {
    return this.cancelled.size > 0;
  }

  runsLiveCalls(): boolean {
    return this.queue.size > this.cancelled.size;
  }

  isHeldByCancelledCall(): boolean {
    const holder = Atomics.load(this.cells, wire.HOLDER);
    const started = this.queue.all().filter((call) => this.queue.hasStarted(call));
    const known = started.find((call) => wire.ticketOf(call.seq) === holder);
    return (known ? [known] : started).every((suspect) => suspect.settled);
  }

  handOff(): void {
    this.events.away(this);
    this.events.changed();
  }

  preempt(): void {
    this.events.preempted();
    this.terminate("was terminated, because a cancelled call would not give it up");
  }

  /** Does not wait for the exit, which a native call such as `execSync` can put off. */
  private terminate(fate: string, cause?: unknown): void {
    this.worker.terminate();
    this.lose(fate, cause);
    this.events.changed();
  }

  private outOfPatience(): void {
    this.read(DRAIN_LIMIT);
    if (this.phase === "ready") this.events.changed();
    else this.terminate(`was still loading after ${this.settings.startLimit} ms`);
  }

  private lose(fate: string, cause?: unknown): void {
    if (this.phase === "ending") return;
    this.phase = "ending";
    this.watchdog.stop();
    this.patience.clear();
    this.cancelled.clear();
    this.events.lost(this, fate, cause);
  }

  private post(message: wire.ToWorker, transfers?: ArrayBuffer[]): void {
    this.port.postMessage(message, transfers);
    Atomics.add(this.cells, wire.MAIL, 1);
  }

  private answer(answer: wire.Answer): void {
    this.post(answer);
    Atomics.notify(this.cells, wire.MAIL);
  }

  /** A snapshot can be too deep to clone a second time, from further down the stack. */
  private postSingly(calls: wire.PostedCall[], transfers: ArrayBuffer[] | undefined): void {
    calls.forEach((posted, index) => {
      try {
        this.post([wire.CALLS, posted], index === 0 ? transfers : undefined);
      } catch (cause) {
        const call = this.queue.find(this.queue.last - calls.length + 1 + index) as Call;
        this.queue.withdraw(call);
        this.post([wire.CALLS, [call.name, []]]);
        this.events.finished(call, cannotCross(`an argument of ${call.name}()`, cause), true);
      }
    });
  }

  private read(limit: number): void {
    for (let count = 0; count < limit; count++) {
      let next: { message: wire.ToHome } | undefined;
      try {
        next = receiveMessageOnPort(this.port);
      } catch (error) {
        this.unreadable(error);
        continue;
      }
      if (next === undefined) break;
      this.receive(next.message);
    }
    // Last, since any of those messages may have announced results.
    if (this.phase !== "ending") this.results.read(this.returned);
  }

  private readonly returned = (seq: number, value: unknown): void => this.finish(seq, value, false);

  private receive(message: wire.ToHome): void {
    if (this.phase === "ending") return;
    this.herald = undefined;
    switch (message[0]) {
      case wire.RETURNED:
        this.returned(message[1], message[2]);
        break;
      case wire.THREW:
        this.finish(message[1], unpackError(message[2]), true);
        break;
      case wire.PASSED:
        this.queue.pass(message[1]);
        break;
      case wire.REQUEST:
        this.host.run(message[1], message[2]);
        break;
      case wire.WITHDRAW:
        this.host.withdraw(message[1]);
        break;
      case wire.PONG:
        this.watchdog.answered();
        break;
      case wire.READY:
        this.phase = "ready";
        this.served = true;
        this.patience.clear();
        break;
      case wire.BLOCKING:
        this.blocking = message[1];
        if (this.blocking) this.events.away(this);
        break;
      case wire.HERALD:
        this.herald = message;
    }
  }

  private unreadable(cause: unknown): void {
    const { herald } = this;
    this.herald = undefined;
    if (herald === undefined) this.terminate("sent a message that could not be read", cause);
    else if (herald[2] === wire.REQUEST)
      this.host.refuse(herald[1], cannotCross("the value sent", cause));
    else this.finish(herald[1], cannotCross("the result", cause), true);
  }

  private finish(seq: number, outcome: unknown, failed: boolean): void {
    const call = this.queue.finish(seq) as Call;
    if (call.settled) this.cancelled.delete(call);
    this.watchdog.progressed();
    this.events.finished(call, outcome, failed);
  }
}
