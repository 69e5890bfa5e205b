/**
 * A JavaScript realm of our own, in which stacks are captured. Its `Error` can be set up once, where
 * the program's may be frozen or belong to another tool.
 */
import { createContext, runInContext } from "node:vm";

/** Room for the dozen frames of ours that lie above the user's. */
const CAPTURED_FRAMES = 24;

const SOURCE = `
  Error.stackTraceLimit = ${CAPTURED_FRAMES};
  Error.prepareStackTrace = (_, sites) => sites;
  ({ Error })`;

interface Realm {
  readonly Error: ErrorConstructor;
}

let realm: Realm | undefined;

export function captureError(): Error {
  realm ??= runInContext(SOURCE, createContext()) as Realm;
  return new realm.Error();
}

/** V8 keeps raw frames until `stack` is first read. Other engines may give none. */
export function callSitesOf(error: Error): NodeJS.CallSite[] {
  const sites: unknown = error.stack;
  return Array.isArray(sites) ? sites : [];
}
