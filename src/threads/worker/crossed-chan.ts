/** A worker's face of a channel that stays at home. It holds no state of the channel's. */
import { prepareCase } from "../../chan/cases.js";
import { checkValue, selected } from "../../chan/channel.js";
import { type Remote, remoteSelect } from "../../chan/remote.js";
import { select } from "../../chan/select.js";
import type { Selected } from "../../chan/select-types.js";
import type { Received, RecvChan, SendCase, SendChan } from "../../chan/types.js";
import { background, withCancel } from "../../context/derive.js";
import { badType, checkLimit, describe } from "../../runtime/arguments.js";
import { type Ctx, findSource, liveSource, sourceOf } from "../../runtime/cancellation.js";
import { CanceledError, cannotBeCloned } from "../../runtime/errors.js";
import { ignore } from "../../runtime/failures.js";
import { type CancelSource, proceedWith, refuse } from "../../runtime/wait.js";
import { packThrown } from "../pack.js";
import type { Address, CrossedCase, Operation } from "../protocol.js";
import type { Endings, Requests } from "./requests.js";

/** Values of an array that `sendAll` puts in one message. */
const CHUNK = 1024;

type Chosen = Selected<number | "default", unknown, boolean>;
type SelectArguments = Parameters<Remote[typeof remoteSelect]>;

/** The call that a channel came with. */
export interface Lease {
  /** The error of the context that ended the call, if one did. */
  cancellation: unknown;
}

function same<T>(value: T): T {
  return value;
}

class CrossedOffer implements SendCase, Remote {
  readonly kind = "send";
  readonly cannotBeCloned = cannotBeCloned;

  constructor(
    readonly chan: CrossedChan,
    readonly value: unknown,
  ) {}

  [remoteSelect](...args: SelectArguments): Promise<unknown> {
    return this.chan[remoteSelect](...args);
  }
}

export class CrossedChan implements RecvChan<unknown>, SendChan<unknown>, Remote {
  readonly cannotBeCloned = cannotBeCloned;

  constructor(
    private readonly requests: Requests,
    private readonly lease: Lease,
    private readonly address: Address,
    readonly cap: number,
  ) {}

  get len(): number {
    return this.askNow({ name: "len", chan: this.address });
  }

  recv(ctx?: Ctx): Promise<unknown> {
    return this.receive(ctx, ({ value }) => value);
  }

  recvOk(ctx?: Ctx): Promise<Received<unknown>> {
    return this.receive(ctx, ({ value, ok }) => [value, ok] as Received<unknown>);
  }

  tryRecv(): Received<unknown> | undefined {
    return this.askNow({ name: "tryRecv", chan: this.address });
  }

  recvMany(max: number, ctx?: Ctx): Promise<unknown[]> {
    return this.ask(ctx, same<unknown[]>, () => {
      checkLimit("max", max, 1);
      return { name: "recvMany", chan: this.address, value: max };
    });
  }

  values(ctx?: Ctx): AsyncIterableIterator<unknown> {
    if (ctx !== undefined) sourceOf(ctx);
    const [exit, leave] = withCancel(background());
    const iterator: AsyncIterableIterator<unknown> = {
      next: async () => {
        const step = await select([exit.err() === undefined && this, exit], { ctx });
        return step.ok ? { value: step.value, done: false } : { value: undefined, done: true };
      },
      return: (value?: unknown) => {
        leave();
        return proceedWith({ value, done: true });
      },
      [Symbol.asyncIterator]: () => iterator,
    };
    return iterator;
  }

  [Symbol.asyncIterator](): AsyncIterableIterator<unknown> {
    return this.values();
  }

  send(value: unknown, ctx?: Ctx): Promise<void> {
    return this.ask(ctx, ignore, () => {
      checkValue(value);
      return {
        name: "select",
        cases: [{ send: this.address, value: this.requests.carry(value) }],
        poll: false,
      };
    });
  }

  trySend(value: unknown): boolean {
    checkValue(value);
    return this.askNow({ name: "trySend", chan: this.address, value: this.requests.carry(value) });
  }

  async sendAll(values: Iterable<unknown>, ctx?: Ctx): Promise<void> {
    const sendChunk = (chunk: unknown[]): Promise<void> =>
      this.ask(ctx, ignore, () => {
        if (!values?.[Symbol.iterator]) throw badType("values", "an iterable", values);
        for (const value of chunk) checkValue(value);
        return { name: "sendAll", chan: this.address, value: this.requests.carry(chunk) };
      });
    const array = Array.isArray(values) ? values : [];
    await sendChunk(array.slice(0, CHUNK));
    for (let i = CHUNK; i < array.length; i += CHUNK) await sendChunk(array.slice(i, i + CHUNK));
    // Any other iterable is pulled only as its values are taken, as at home.
    if (array !== values) for (const value of values) await this.send(value, ctx);
  }

  sendCase(value: unknown): SendCase {
    checkValue(value);
    return new CrossedOffer(this, value);
  }

  close(error?: unknown): void {
    this.askNow({
      name: "close",
      chan: this.address,
      value: this.requests.carry(error, packThrown),
    });
  }

  [remoteSelect](...[given, keys, options]: SelectArguments): Promise<unknown> {
    const keyOf = (index: number): unknown => keys?.[index] ?? index;
    const contexts = Array.from(given, (one, index) => localCase(one, keyOf(index)));
    const source = liveSource(options.ctx as Ctx | undefined);
    const cases = Array.from(given, (one, index): CrossedCase => {
      if (one instanceof CrossedChan) return { recv: one.address };
      if (one instanceof CrossedOffer)
        return { send: one.chan.address, value: this.requests.carry(one.value) };
      return contexts[index]?.ended() === true;
    });
    const { timeout = Infinity } = options;
    const poll = options.default === true || timeout <= 0;
    const nothing = selected(undefined, false, options.default ? "default" : "timeout");
    const contextCase = (index: number): unknown =>
      selected(contexts[index]?.reason(), false, keyOf(index));

    return this.requests.ask(
      { name: "select", cases, poll },
      {
        sources: [source, ...contexts].filter((one): one is CancelSource => one?.ended() === false),
        timeout: poll ? Infinity : timeout,
        answered: ({ case: index, value, ok }: Chosen) => {
          if (index === "default") return nothing;
          return contexts[index] ? contextCase(index) : selected(value, ok, keyOf(index));
        },
        withdrawn: (timedOut) => {
          if (source?.ended()) throw source.reason();
          const index = contexts.findIndex((context) => context?.ended());
          if (index >= 0) return contextCase(index);
          if (timedOut) return nothing;
          throw this.expired();
        },
      },
    );
  }

  private receive<T>(ctx: Ctx | undefined, shape: (chosen: Chosen) => T): Promise<T> {
    return this.ask(ctx, shape, () => ({
      name: "select",
      cases: [{ recv: this.address }],
      poll: false,
    }));
  }

  /** @param prepare Checks the arguments, and makes the operation. */
  private ask<T>(
    ctx: Ctx | undefined,
    answered: (value: never) => T,
    prepare: () => Operation,
  ): Promise<T> {
    try {
      return this.requests.ask(prepare(), this.endings(liveSource(ctx), answered));
    } catch (error) {
      return refuse(error);
    }
  }

  private askNow<T>(operation: Operation): T {
    return this.requests.askNow(operation, this.endings(undefined, same<T>));
  }

  private endings<T>(source: CancelSource | undefined, answered: (value: never) => T): Endings<T> {
    return {
      sources: source === undefined ? [] : [source],
      answered,
      withdrawn: () => {
        throw source?.ended() ? source.reason() : this.expired();
      },
    };
  }

  private expired(): unknown {
    return (
      this.lease.cancellation ??
      new CanceledError("a crossed channel is usable only until the call that brought it settles")
    );
  }
}

/** The source of a case that is a context. Refuses a channel that home cannot see. */
function localCase(given: unknown, key: unknown): CancelSource | undefined {
  if (given instanceof CrossedChan || given instanceof CrossedOffer) return undefined;
  if (prepareCase(given, key) === undefined) return undefined;
  const source = findSource(given);
  if (source !== undefined) return source;
  throw new TypeError(
    `case ${describe(key)} is a channel made in this worker, which cannot share a select with a ` +
      "crossed one: pass ctx for ctx.done(), and the timeout option for a timer",
  );
}
