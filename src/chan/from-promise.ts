/**
 * A reaction can never be taken off a promise. So each promise gets only one, and a channel is tied
 * to it, and to its `ctx`, only while a receiver waits. One that loses a `select` is garbage.
 */
import { watch } from "../runtime/cancellation.js";
import type { CancelSource } from "../runtime/wait.js";
import { Channel, failureOf } from "./channel.js";
import { Outlet } from "./outlet.js";

interface Settlement {
  /** Set once the promise has settled: gives its outcome to a channel, and closes that. */
  deliver?: (channel: Channel<unknown>) => void;
  readonly watchers: Set<() => void>;
}

const settlements = /* @__PURE__ */ new WeakMap<object, Settlement>();

function follow(thenable: PromiseLike<unknown>): Settlement {
  const settlement: Settlement = { watchers: new Set() };
  const promise = Promise.resolve(thenable);
  function settle(deliver: (channel: Channel<unknown>) => void): void {
    settlement.deliver = deliver;
    // Any other thenable, such as a query builder, may give something new each time it is awaited.
    if (promise !== thenable) settlements.delete(thenable);
    for (const watcher of settlement.watchers) watcher();
  }
  promise.then(
    (value) =>
      settle((channel) => {
        channel.force(value);
        channel.close();
      }),
    (error) => settle((channel) => channel.close(failureOf(error))),
  );
  settlements.set(thenable, settlement);
  return settlement;
}

export function fromPromise<T>(
  promise: PromiseLike<T>,
  capacity: number,
  source: CancelSource | undefined,
): Outlet<T> {
  const settlement = settlements.get(promise) ?? follow(promise);
  let unwatch: (() => void) | undefined;

  function withdrawn(): void {
    if (channel.receivers.head) return;
    settlement.watchers.delete(freshen);
    unwatch?.();
    unwatch = undefined;
  }

  function joined(): void {
    settlement.watchers.add(freshen);
    unwatch ??= source && watch(source, freshen);
  }

  function freshen(): void {
    source?.poll();
    stop(source?.ended() ? source.reason() : undefined);
  }

  /** An outcome that is there comes before `error`. */
  function stop(error: unknown): void {
    if (channel.closed) return;
    if (settlement.deliver) settlement.deliver(channel);
    else if (error !== undefined) channel.close(error);
    withdrawn();
  }

  const channel = new Channel<T>(capacity, { freshen, joined, withdrawn });
  if (source?.ended()) channel.close(source.reason());
  return new Outlet(channel, stop);
}
