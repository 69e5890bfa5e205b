/** A worker's face of a channel that stays at home. It asks home only where no short cut works. */
import { prepareCase } from "../../chan/cases.js";
import { checkValue, selected } from "../../chan/channel.js";
import { type Remote, remoteSelect } from "../../chan/remote.js";
import type { Selected } from "../../chan/select-types.js";
import type { Received, RecvChan, SendCase, SendChan } from "../../chan/types.js";
import { background, withCancel } from "../../context/derive.js";
import { badType, checkLimit, describe } from "../../runtime/arguments.js";
import { type Ctx, findSource, liveSource, sourceOf } from "../../runtime/cancellation.js";
import { CanceledError, cannotBeCloned } from "../../runtime/errors.js";
import { ignore } from "../../runtime/failures.js";
import { spendCredit } from "../../runtime/scheduler.js";
import { type CancelSource, proceed, proceedWith, refuse } from "../../runtime/wait.js";
import { type Packed, packThrown, wireOf } from "../pack.js";
import { type Address, type CrossedCase, type Operation, onlyChannel } from "../protocol.js";
import { type Endings, packSent, type Requests } from "./requests.js";
import { NONE, ShortCuts } from "./short-cuts.js";

/** Values of an array that `sendAll` puts in one message. */
const CHUNK = 1024;
/** A stream buffers no value that is heavier, which bounds its memory. */
const MAX_BUFFERED_WEIGHT = 1 << 14;

type Chosen = Selected<number | "default", unknown, boolean>;
type SelectArguments = Parameters<Remote[typeof remoteSelect]>;

/** The call that a channel came with. */
export interface Lease {
  /** The error of the context that ended the call, if one did. */
  cancellation: unknown;
  /** Its function has ended, which home may not know yet. */
  returned: boolean;
}

function same<T>(value: T): T {
  return value;
}

function stepOf(value: unknown, ok: boolean): IteratorResult<unknown> {
  return ok ? { value, done: false } : { value: undefined, done: true };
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
  private readonly shortCuts = new ShortCuts(() => this.requests.announce(this.address));

  constructor(
    private readonly requests: Requests,
    private readonly lease: Lease,
    private readonly address: Address,
    readonly cap: number,
  ) {}

  get len(): number {
    return this.askNow({ name: "len", chan: this.address });
  }

  get dropped(): number {
    return this.askNow({ name: "dropped", chan: this.address });
  }

  recv(ctx?: Ctx): Promise<unknown> {
    return this.receive(ctx, same);
  }

  recvOk(ctx?: Ctx): Promise<Received<unknown>> {
    return this.receive(ctx, (value, ok) => [value, ok] as Received<unknown>);
  }

  tryRecv(): Received<unknown> | undefined {
    const taken = this.take();
    if (taken !== NONE) return [taken, true];
    const { case: index, value, ok } = this.poll({ recv: this.address });
    return index === "default" ? undefined : ([value, ok] as Received<unknown>);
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
      next: () =>
        exit.err()
          ? proceedWith(stepOf(undefined, false))
          : this.receive(ctx, stepOf, sourceOf(exit)),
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
    try {
      const source = liveSource(ctx);
      const packed = packSent(value);
      return this.offer(packed) ? proceed() : this.askToSend(packed, source);
    } catch (error) {
      return refuse(error);
    }
  }

  trySend(value: unknown): boolean {
    const packed = packSent(value);
    return (
      this.offer(packed) || this.poll({ send: this.address, value: this.requests.carry(packed) }).ok
    );
  }

  /** Sends a value that a generator has yielded. `undefined` if the generator may go on at once. */
  yield(value: unknown): Promise<void> | undefined {
    // Unlike a send it cannot be taken back, so it may move buffers.
    const packed = packSent(value, true);
    if (packed.weight > MAX_BUFFERED_WEIGHT) {
      const wire = this.requests.carry(packed);
      return this.ask(undefined, ignore, () => ({
        name: "handOver",
        chan: this.address,
        value: wire,
      }));
    }
    if (!this.offer(packed)) return this.askToSend(packed, undefined);
    return spendCredit() ? undefined : proceed();
  }

  async sendAll(values: Iterable<unknown>, ctx?: Ctx): Promise<void> {
    const sendChunk = (chunk: unknown[]): Promise<void> =>
      this.ask(ctx, ignore, () => {
        if (!values?.[Symbol.iterator]) throw badType("values", "an iterable", values);
        for (const value of chunk) checkValue(value);
        return { name: "sendAll", chan: this.address, value: this.requests.carry(packSent(chunk)) };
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
      value: this.requests.carry(packThrown(error)),
    });
  }

  [remoteSelect](...[given, keys, options]: SelectArguments): Promise<unknown> {
    const keyOf = (index: number): unknown => keys?.[index] ?? index;
    const contexts = Array.from(given, (one, index) => localCase(one, keyOf(index)));
    const source = liveSource(options.ctx as Ctx | undefined);
    const sent = Array.from(given, (one) => one instanceof CrossedOffer && packSent(one.value));
    const cases = Array.from(given, (one, index): CrossedCase => {
      if (one instanceof CrossedChan) return { recv: one.address };
      if (one instanceof CrossedOffer)
        return { send: one.chan.address, value: wireOf(sent[index] as Packed) };
      return contexts[index]?.ended() === true;
    });
    const only = onlyChannel(cases);
    if (only >= 0) {
      const packed = sent[only];
      const taken = packed ? NONE : this.take();
      if (taken !== NONE) return proceedWith(selected(taken, true, keyOf(only)));
      if (packed && this.offer(packed)) return proceedWith(selected(undefined, true, keyOf(only)));
    }
    for (const packed of sent) if (packed) this.requests.carry(packed);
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
        answered: ({ case: index, value, ok }: Chosen, grant) => {
          if (grant) this.shortCuts.accept(grant);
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

  private take(): unknown {
    return this.requests.caughtUp && !this.lease.returned ? this.shortCuts.take() : NONE;
  }

  private offer(packed: Packed): boolean {
    return this.requests.caughtUp && !this.lease.returned && this.shortCuts.offer(packed);
  }

  /** @param exit When it ends, so does the receive, as on a closed channel. */
  private receive<T>(
    ctx: Ctx | undefined,
    shape: (value: unknown, ok: boolean) => T,
    exit?: CancelSource,
  ): Promise<T> {
    try {
      const source = liveSource(ctx);
      const taken = this.take();
      if (taken !== NONE) return proceedWith(shape(taken, true));
      const endings = this.endings(source, ({ value, ok }: Chosen) => shape(value, ok));
      const operation: Operation = { name: "select", cases: [{ recv: this.address }], poll: false };
      if (exit === undefined) return this.requests.ask(operation, endings);
      return this.requests.ask(operation, {
        ...endings,
        sources: [...endings.sources, exit],
        withdrawn: () => (exit.ended() ? shape(undefined, false) : endings.withdrawn(false)),
      });
    } catch (error) {
      return refuse(error);
    }
  }

  private askToSend(packed: Packed, source: CancelSource | undefined): Promise<void> {
    const cases = [{ send: this.address, value: this.requests.carry(packed) }];
    return this.requests.ask({ name: "select", cases, poll: false }, this.endings(source, ignore));
  }

  private poll(only: CrossedCase): Chosen {
    return this.askNow({ name: "select", cases: [only], poll: true });
  }

  /** @param prepare Checks the arguments, and makes the operation. */
  private ask<T>(
    ctx: Ctx | undefined,
    answered: (value: never) => T,
    prepare: () => Operation,
  ): Promise<T> {
    try {
      const endings = this.endings(liveSource(ctx), answered);
      return this.requests.ask(prepare(), endings);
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
      answered: (value, grant) => {
        if (grant) this.shortCuts.accept(grant);
        return answered(value);
      },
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
