import type { Ctx } from "../runtime/cancellation.js";
import { liveSource } from "../runtime/cancellation.js";
import { Panic } from "../runtime/errors.js";
import { proceedWith, refuse, type Shape, Wait } from "../runtime/wait.js";
import { type WaitQueue, waitKind } from "../runtime/wait-queue.js";
import { BLOCKED, type Channel, CLOSED, NIL } from "./channel.js";

const RECEIVING = waitKind("chan receive");

/** Every blocking receive. It also ends, as on a closed channel, when `exit` wakes it. */
export function receive<R>(
  channel: Channel<unknown>,
  ctx: Ctx | undefined,
  shape: Shape | undefined,
  exit?: WaitQueue,
): Promise<R> {
  try {
    const source = liveSource(ctx);
    channel.feed?.freshen();
    const taken = channel.take();
    if (taken !== BLOCKED) {
      const ok = taken !== CLOSED;
      const value = ok ? taken : undefined;
      return proceedWith((shape === undefined ? value : shape(value, ok, undefined)) as R);
    }
    if (channel === NIL) throw new Panic("receive from nil channel");
    const wait = new Wait<R>(shape).join(channel.receivers, undefined);
    if (exit) wait.join(exit, undefined);
    return wait.park(RECEIVING, source);
  } catch (error) {
    return refuse(error);
  }
}
