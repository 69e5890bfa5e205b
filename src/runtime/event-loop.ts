/** What the scheduler needs of its host, in forms that fake timers cannot stop. */

/** Real monotonic milliseconds. `process.uptime` is slower to read, but no fake replaces it. */
export const realNow: () => number = /* @__PURE__ */ (() => {
  const uptime = isHostsOwn(performance.now, "now") ? undefined : globalThis.process?.uptime;
  return uptime ? () => uptime() * 1000 : performance.now.bind(performance);
})();

/** Fakes from `node:test` go by another name; those from Sinon, vitest and jest carry a `clock`. */
export function isHostsOwn(fn: { name: string } | undefined, name: string): boolean {
  return fn?.name === name && !("clock" in fn);
}

export function hasRealImmediate(): boolean {
  return isHostsOwn(globalThis.setImmediate, "setImmediate");
}

/** Calls `callback` from the event loop, once the microtask queue has emptied. */
export function afterTurn(callback: () => void): void {
  if (hasRealImmediate()) {
    setImmediate(callback);
    return;
  }
  // Fresh each time: Node drains up to 1,000 messages from a reused port before any timer runs.
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = () => {
    port1.close();
    callback();
  };
  port2.postMessage(undefined);
}
