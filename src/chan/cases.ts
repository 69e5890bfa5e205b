import { badType, describe, isThenable } from "../runtime/arguments.js";
import { findSource } from "../runtime/cancellation.js";
import { cannotBeCloned } from "../runtime/errors.js";
import type { CancelSource, Wait } from "../runtime/wait.js";
import { Channel, CLOSED, NIL } from "./channel.js";
import { state } from "./receiver.js";
import type { SendCase } from "./types.js";

export class Offer<T> implements SendCase {
  readonly kind = "send";
  readonly cannotBeCloned = cannotBeCloned;

  constructor(
    readonly channel: Channel<T>,
    readonly value: T,
  ) {}
}

/** A case of `select`: a receive, a send, the end of a context, or one that is never ready. */
export type Case = Channel<unknown> | Offer<unknown> | CancelSource | undefined;

export function selected(value: unknown, ok: boolean, key: unknown): unknown {
  return { case: key, value, ok };
}

/**
 * Reads one of the user's cases and brings it up to date. That may expire a context and so run the
 * user's abort listeners, which is why it is done for all cases before any is judged.
 */
export function prepareCase(given: unknown, key: unknown): Case {
  if (given === undefined || given === null || given === false) return undefined;
  const channel = (given as { [state]?: Channel<unknown> })[state];
  if (channel !== undefined) {
    channel.feed?.refresh();
    return channel === NIL ? undefined : channel;
  }
  if (given instanceof Offer) return given.channel === NIL ? undefined : given;
  const source = findSource(given);
  if (source === undefined) throw badCase(given, `case ${describe(key)}`);
  source.poll();
  return source;
}

function badCase(given: unknown, name: string): TypeError {
  if (!isThenable(given))
    return badType(name, "a channel, a sendCase, a Context or a signal", given);
  return new TypeError(
    `${name} must not be a promise, which would go on and lose a value when another case wins: ` +
      "pass ch for ch.recv(), ch.sendCase(value) for ch.send(value), or Chan.from(promise)",
  );
}

export function isReady(candidate: Case): boolean {
  if (candidate instanceof Channel) return candidate.closed || candidate.hasValue();
  if (candidate instanceof Offer) return candidate.channel.canOffer();
  return candidate?.ended() === true;
}

/** Carries out a case that is ready. */
export function runCase(ready: Case, key: unknown): unknown {
  if (ready instanceof Channel) {
    const taken = ready.take();
    return taken === CLOSED ? selected(undefined, false, key) : selected(taken, true, key);
  }
  if (ready instanceof Offer) return selected(undefined, ready.channel.offer(ready.value), key);
  return selected(ready?.reason(), false, key);
}

export function joinCase(wait: Wait, blocked: Case, key: unknown): void {
  if (blocked instanceof Channel) wait.join(blocked.receivers, undefined, key);
  else if (blocked instanceof Offer) wait.join(blocked.channel.senders, blocked.value, key);
  else if (blocked !== undefined) wait.join(blocked.waiters, undefined, key);
}
