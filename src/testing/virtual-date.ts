import type { Cleanup } from "./cleanup.js";

/** Midnight UTC on 1 January 2000, as in Go: a replay must not depend on the day it is run. */
const START = 946_684_800_000;

/** Has `Date` and `performance` tell virtual time wherever `elapsed` gives one. */
export function replaceDate(elapsed: () => number | undefined, cleanup: Cleanup): void {
  const { now: realDateNow } = Date;
  const { now: realNow, timeOrigin } = performance;
  function now(): number {
    const ms = elapsed();
    return ms === undefined ? realDateNow() : START + ms;
  }
  cleanup.replace(Date, "now", now);
  const virtual: DateConstructor = new Proxy(Date, {
    apply: (real) => String(new real(now())),
    construct: (real, args, type) =>
      Reflect.construct(real, args.length === 0 ? [now()] : args, type === virtual ? real : type),
  });
  cleanup.replace(globalThis, "Date", virtual);
  // Libraries that compare or copy values know a date by `value.constructor === Date`.
  cleanup.define(virtual.prototype, "constructor", { value: virtual, writable: true });
  cleanup.replace(performance, "now", () => elapsed() ?? realNow.call(performance));
  cleanup.define(performance, "timeOrigin", {
    get: () => (elapsed() === undefined ? timeOrigin : START),
  });
}
