import { AsyncResource } from "node:async_hooks";
import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers/promises";
import { type Clock, type SetTimeout, withGlobal } from "@sinonjs/fake-timers";
import type { Cleanup } from "./cleanup.js";

/** Midnight UTC on 1 January 2000, as in Go: a replay must not depend on the day it is run. */
const START = Date.UTC(2000, 0, 1);

/** Fake timers, which only the code inside the test gets. `Date` is the same for everyone. */
export class VirtualClock {
  private readonly clock: Clock;
  private readonly handles = new WeakMap<object, Pick<NodeJS.Timeout, "hasRef">>();

  constructor(
    private readonly inside: () => boolean,
    cleanup: Cleanup,
  ) {
    const { setTimeout, setInterval } = globalThis;
    // Carries each change over to `import { setTimeout } from "node:timers/promises"`.
    cleanup.defer(syncBuiltinESMExports);
    const clock = withGlobal(globalThis).install({
      now: START,
      toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "Date", "performance"],
      shouldClearNativeTimers: true,
    });
    cleanup.defer(() => clock.uninstall());
    syncBuiltinESMExports();
    this.clock = clock;
    clock.setTimeout = this.route(clock.setTimeout, setTimeout as SetTimeout);
    clock.setInterval = this.route(clock.setInterval, setInterval as SetTimeout);
    this.replaceSignalTimeout(cleanup);
    // The library leaves this one real.
    cleanup.replace(timers.scheduler, "wait", (ms, options) =>
      timers.setTimeout(ms, undefined, options),
    );
  }

  /** Milliseconds since the test began. */
  get elapsed(): number {
    return this.clock.now - START;
  }

  /** How far off the next timer is; `Infinity` if there is none. */
  get untilNext(): number {
    return (this.clock.timerHeap?.peek()?.callAt ?? Infinity) - this.clock.now;
  }

  /** Whether any timer is of the kind that would hold a process open. */
  hasReferencedTimer(): boolean {
    for (const { func } of this.clock.timers?.values() ?? []) {
      if (this.handles.get(func as object)?.hasRef() !== false) return true;
    }
    return false;
  }

  /** Jumps to the next timer and calls it, which may throw. */
  fireNext(): void {
    this.clock.next();
  }

  /** A timer set by the rest of the process stays real, or it would be lost when the test ends. */
  private route(virtual: SetTimeout, real: SetTimeout): SetTimeout {
    const routed: SetTimeout = (callback, ms, ...args) => {
      if (!this.inside() || typeof callback !== "function") return real(callback, ms, ...args);
      // A real timer keeps the async context of its caller, and a fake one would not.
      const scope = new AsyncResource("VirtualTimer");
      const ring = (): void => scope.runInAsyncScope(callback, handle, ...args);
      // As in Node, 0 means 1, or a loop that polls with it would hold the clock for good.
      const handle = virtual(ring, Math.max(Number(ms) || 0, 1));
      this.handles.set(ring, handle as NodeJS.Timeout);
      return handle;
    };
    // The library keeps on each function a note that it needs to uninstall it.
    return Object.assign(routed, virtual);
  }

  /** Node's own goes past the global timers. */
  private replaceSignalTimeout(cleanup: Cleanup): void {
    const real = AbortSignal.timeout.bind(AbortSignal);
    cleanup.replace(AbortSignal, "timeout", (ms) => {
      if (!this.inside() || !Number.isInteger(ms) || ms < 0) return real(ms);
      const controller = new AbortController();
      const reason = new DOMException("The operation was aborted due to timeout", "TimeoutError");
      setTimeout(() => controller.abort(reason), ms);
      return controller.signal;
    });
  }
}
