/**
 * A JavaScript realm of our own, in which stacks are captured. Its `Error` can be set up once, where
 * the program's may be frozen or belong to another tool, and its microtasks can be run on demand.
 */
import { type Context, createContext, Script } from "node:vm";

/** Room for the dozen frames of ours that lie above the user's. */
const CAPTURED_FRAMES = 24;

/**
 * V8 finds `async` frames by following the promise of the running microtask through its reactions,
 * and goes on from a promise's `resolve` function to that promise. So a microtask that leads only to
 * `resolve` has the stack of those who await it. It never settles, and so disturbs nobody.
 */
const SOURCE = `
  Error.stackTraceLimit = ${CAPTURED_FRAMES};
  Error.prepareStackTrace = (_, sites) => sites;
  const settled = Promise.resolve();
  const never = { then() {} };
  async function boundary(holder) {
    await settled.then(() => {
      Error.captureStackTrace(holder, boundary);
      return never;
    });
  }
  function probe(resolve) {
    const holder = {};
    boundary(holder).then(resolve);
    return holder;
  }
  ({ Error, probe })`;

/** An object whose `stack` has been captured. */
export type Capture = Pick<Error, "stack">;

type Resolve = (value: never) => void;

interface Realm {
  readonly Error: ErrorConstructor;
  readonly probe: (resolve: Resolve | undefined) => Capture;
  readonly context: Context;
  readonly nothing: Script;
}

let realm: Realm | undefined;

function createRealm(): Realm {
  const context = createContext({}, { microtaskMode: "afterEvaluate" });
  return { ...new Script(SOURCE).runInContext(context), context, nothing: new Script("") };
}

/** The caller's stack. */
export function captureError(): Capture {
  realm ??= createRealm();
  return new realm.Error();
}

/** For each promise, given by its `resolve`, the chain of functions that await it. */
export function captureAwaiters(resolvers: readonly (Resolve | undefined)[]): Capture[] {
  realm ??= createRealm();
  const captures = resolvers.map(realm.probe);
  realm.nothing.runInContext(realm.context);
  return captures;
}

/** V8 keeps raw frames until `stack` is first read. Other engines may give none. */
export function callSitesOf({ stack }: Capture): NodeJS.CallSite[] {
  return Array.isArray(stack) ? stack : [];
}
