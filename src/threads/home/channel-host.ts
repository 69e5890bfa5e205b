/** Runs one worker's operations on crossed channels as local ones, and answers each exactly once. */
import { Chan } from "../../chan/chan.js";
import type { Channel } from "../../chan/channel.js";
import { receive } from "../../chan/receive.js";
import { type Receiver, state } from "../../chan/receiver.js";
import { select } from "../../chan/select.js";
import type { SelectCase } from "../../chan/select-types.js";
import type { Context } from "../../context/context.js";
import { background, withCancel } from "../../context/derive.js";
import { cannotCross, type Packed, pack, packThrown, SURELY_SHALLOW, wireOf } from "../pack.js";
import {
  type Address,
  ANSWERED,
  type Answer,
  type CrossedCase,
  type Operation,
  REFUSED,
  WITHDRAWN,
} from "../protocol.js";
import { unpack, type Wire } from "../repairs.js";
import type { Call } from "./call.js";
import type { LocalQueue } from "./local-queue.js";

function addressesOf(operation: Operation): Address[] {
  if (operation.name !== "select") return [operation.chan];
  return operation.cases.flatMap((one) =>
    typeof one === "boolean" ? [] : ["recv" in one ? one.recv : one.send],
  );
}

/** The values of a `recvMany`, packed as they were taken. */
class Batch {
  constructor(readonly values: Packed[]) {}

  wire(): Wire {
    const { values } = this;
    return [values.map(({ value }) => value), values.flatMap(({ repairs }) => repairs ?? [])];
  }
}

function tryPack(value: unknown): Packed | undefined {
  try {
    const packed = pack(value);
    if (packed.objects > SURELY_SHALLOW) structuredClone(packed.value);
    return packed;
  } catch {
    return undefined;
  }
}

/** `recvMany`, but a value that cannot cross fails a receive of its own and takes none with it. */
function recvMany(channel: Channel<unknown>, max: number, ctx: Context): Promise<unknown> {
  const { buffer, senders } = channel;
  return receive(channel, ctx, (first, ok) => {
    const head = ok ? tryPack(first) : undefined;
    if (head === undefined) return ok ? [first] : [];
    const values = [head];
    while (values.length < max && channel.hasValue()) {
      const next = tryPack(buffer.length > 0 ? buffer.peek() : senders.head?.value);
      if (next === undefined) break;
      channel.take();
      values.push(next);
    }
    return new Batch(values);
  });
}

export class ChannelHost {
  private readonly parked = new Map<number, () => void>();

  constructor(
    private readonly queue: LocalQueue,
    private readonly post: (answer: Answer) => void,
  ) {}

  run(id: number, operation: Operation): void {
    const calls = addressesOf(operation).map(([seq]) => this.queue.find(seq));
    if (!calls.every((call): call is Call => call?.settled === false)) {
      this.post([WITHDRAWN, id]);
      return;
    }
    const [ctx, cancel] = withCancel(background());
    let outcome: unknown;
    try {
      outcome = this.perform(operation, ctx);
    } catch (error) {
      this.refuse(id, error);
      return;
    }
    if (!(outcome instanceof Promise)) {
      this.answer(id, outcome);
      return;
    }

    this.parked.set(id, cancel);
    for (const call of calls) {
      call.operations ??= new Set();
      call.operations.add(cancel);
    }
    const forget = (): void => {
      this.parked.delete(id);
      for (const call of calls) call.operations?.delete(cancel);
    };
    outcome.then(
      (value) => {
        forget();
        this.answer(id, value);
      },
      (error) => {
        forget();
        if (error === ctx.err()) this.post([WITHDRAWN, id]);
        else this.refuse(id, error);
      },
    );
  }

  /** Does nothing if the operation has taken effect: its answer is then on the way. */
  withdraw(id: number): void {
    this.parked.get(id)?.();
  }

  refuse(id: number, error: unknown): void {
    this.post([REFUSED, id, wireOf(packThrown(error))]);
  }

  private answer(id: number, value: unknown): void {
    try {
      this.post([ANSWERED, id, value instanceof Batch ? value.wire() : wireOf(pack(value))]);
    } catch (cause) {
      this.refuse(id, cannotCross("the value received", cause));
    }
  }

  private perform(operation: Operation, ctx: Context): unknown {
    switch (operation.name) {
      case "select":
        return select(
          operation.cases.map((one) => this.caseOf(one)),
          { ctx, default: operation.poll },
        );
      case "recvMany":
        return recvMany(this.receiver(operation.chan)[state], operation.value, ctx);
      case "sendAll":
        return this.sender(operation.chan).sendAll(unpack(...operation.value) as unknown[], ctx);
      case "trySend":
        return this.sender(operation.chan).trySend(unpack(...operation.value));
      case "tryRecv":
        return this.receiver(operation.chan).tryRecv();
      case "len":
        return this.receiver(operation.chan).len;
      case "close":
        return this.sender(operation.chan).close(unpack(...operation.value));
    }
  }

  private caseOf(crossed: CrossedCase): SelectCase {
    if (typeof crossed === "boolean") return crossed && AbortSignal.abort(null);
    if ("recv" in crossed) return this.receiver(crossed.recv);
    return this.sender(crossed.send).sendCase(unpack(...crossed.value));
  }

  private receiver([seq, index]: Address): Receiver<unknown> {
    return this.queue.find(seq)?.channels?.[index] as Receiver<unknown>;
  }

  private sender(address: Address): Chan<unknown> {
    const chan = this.receiver(address);
    if (chan instanceof Chan) return chan;
    throw new TypeError("a receive-only channel cannot be sent on or closed");
  }
}
