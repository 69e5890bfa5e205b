import { stats } from "gopark";

/** Taken before any test fakes it. Browsers have `scheduler.postTask` in its place. */
const afterTurn = globalThis.setImmediate ?? ((callback) => scheduler.postTask(callback));

/** Resolves once nothing is runnable. It works under fake timers, and moves no clock. */
export async function settle() {
  let before;
  do {
    before = stats().switches;
    await new Promise((resolve) => afterTurn(resolve));
  } while (stats().switches !== before || stats().localQueue + stats().globalQueue > 0);
}

/** Follows a promise, so that a test can ask what has become of it. */
export function track(promise) {
  const tracked = { state: "pending", value: undefined };
  promise.then(
    (value) => Object.assign(tracked, { state: "resolved", value }),
    (value) => Object.assign(tracked, { state: "rejected", value }),
  );
  return tracked;
}
