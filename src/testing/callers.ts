/** The frames that called `callee`, innermost first. A few cost far less than a whole `Stack`. */
export function callersOf(callee: (...args: never[]) => unknown, depth: number): NodeJS.CallSite[] {
  const { stackTraceLimit, prepareStackTrace } = Error;
  const holder: { stack?: NodeJS.CallSite[] } = {};
  Error.stackTraceLimit = depth;
  Error.prepareStackTrace = (_, sites) => sites;
  Error.captureStackTrace(holder, callee);
  const { stack } = holder;
  Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  // Inside another `prepareStackTrace`, V8 gives text.
  return Array.isArray(stack) ? stack : [];
}
