import { NIL } from "../../chan/channel.js";
import { Receiver, state } from "../../chan/receiver.js";
import { asContext } from "../../context/as-context.js";
import { NEVER, Scope } from "../../context/scope.js";
import { type Ctx, findSource, liveSource } from "../../runtime/cancellation.js";
import { DeadlineExceededError } from "../../runtime/errors.js";
import { type CancelSource, Wait } from "../../runtime/wait.js";
import type { Waiter } from "../../runtime/wait-queue.js";
import { AtomicInt } from "../atomic-int.js";
import { cannotCross, isFlat, isScalar, survey } from "../clone.js";
import { packError } from "../pack-error.js";
import type { ContextEnd, PostedCall, Reference } from "../protocol.js";

/** A context among a call's arguments. */
export interface Governor {
  readonly index: number;
  readonly ctx: Ctx;
  readonly source: CancelSource;
  /** Stops watching it. */
  stop?: () => void;
}

export function endOf({ index, ctx }: Governor): ContextEnd {
  const context = asContext(ctx);
  const [error, cause] = [context.err(), context.cause()];
  return {
    index,
    timedOut: error instanceof DeadlineExceededError,
    cause: packError(cause === error ? undefined : cause),
  };
}

/** Home's record of one `Threads.go`. It is in the global run queue, on a thread, or over. */
export class Call extends Wait {
  /** Kept until the call is known to have started, so that it can be posted to another thread. */
  payload: PostedCall | undefined;
  /** Posting moves these, so a call that has any is posted only once. */
  transfers: ArrayBuffer[] | undefined = undefined;
  governors: Governor[] | undefined = undefined;
  /** By argument index. */
  channels: Receiver<unknown>[] | undefined = undefined;
  /** Withdraws each operation that is parked on one of those. */
  operations: Set<() => void> | undefined = undefined;
  /** Its place in the global run queue. */
  place: Waiter<Call> | undefined = undefined;
  /** Its number on the thread that it was last posted to. */
  seq = 0;
  /** How many threads have died with it in their queue, and no started call to account for it. */
  strandings = 0;
  /** A cancelled call has settled, and may still be running. */
  settled = false;

  /** Sets aside what crosses by reference. Throws if a context has ended. */
  constructor(
    readonly name: string,
    args: unknown[],
  ) {
    super();
    const payload: PostedCall = [name, args];
    this.payload = payload;
    for (let index = 0; index < args.length; index++) {
      const reference = isScalar(args[index]) ? undefined : this.refer(args[index], index);
      if (reference === undefined) continue;
      args[index] = undefined;
      payload[2] ??= [];
      payload[2].push(reference);
    }
  }

  /** Copies the other arguments, and detaches their transfers. If it throws, it detached none. */
  snapshot(): void {
    const payload = this.payload as PostedCall;
    const args = payload[1];
    const index = args.findIndex((arg) => !isScalar(arg));
    if (index < 0) return;
    try {
      // Only if it is the one object: two arguments may be the same, and must then stay so.
      const only = args[index];
      if (isFlat(only) && args.every((arg, at) => at === index || isScalar(arg))) {
        args[index] = { ...only };
        return;
      }
      const { transfers } = survey(args);
      if (transfers.length === 0) payload[1] = structuredClone(args);
      else
        [payload[1], this.transfers] = structuredClone([args, transfers], { transfer: transfers });
    } catch (cause) {
      throw cannotCross(`an argument of ${this.name}()`, cause);
    }
  }

  private refer(arg: unknown, index: number): Reference | undefined {
    if (arg instanceof AtomicInt) return { index, kind: "atomic", cell: arg.cell };
    if (arg instanceof Receiver) {
      if (arg[state] === NIL) return { index, kind: "nil" };
      this.channels ??= [];
      this.channels[index] = arg;
      return { index, kind: "chan", cap: arg.cap };
    }
    const source = findSource(arg);
    if (source === undefined) return undefined;
    if (source === NEVER) return { index, kind: "background" };
    liveSource(arg as Ctx);
    this.governors ??= [];
    this.governors.push({ index, ctx: arg as Ctx, source });
    const deadlineAt = source instanceof Scope ? source.deadlineAt : Infinity;
    return { index, kind: "context", deadlineAt };
  }

  /** Stops watching its contexts, and lets go of its arguments. */
  release(): void {
    if (this.governors !== undefined) for (const governor of this.governors) governor.stop?.();
    this.payload = this.transfers = this.governors = undefined;
  }
}
