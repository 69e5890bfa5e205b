import { isThenable } from "../runtime/arguments.js";
import type { Ctx } from "../runtime/cancellation.js";
import { ignore } from "../runtime/failures.js";
import type { Source } from "./pull.js";

/** Options for {@link Chan.from}. */
export interface FromOptions {
  /** How many values the channel buffers; 0 by default, and 1 for a promise. */
  capacity?: number | undefined;
  /** Stops the pulling, and closes the channel with its error. */
  ctx?: Ctx | undefined;
}

/** Makes a promise a source of one value, unless it is also iterable, as paged results often are. */
export function asSource<T>(source: Source<T> | PromiseLike<T>): Source<T> {
  if (!isThenable(source) || Symbol.asyncIterator in source) return source as Source<T>;
  const promise = Promise.resolve(source as PromiseLike<T>);
  // It may fail before the first step, or after a cancellation.
  promise.catch(ignore);
  return (async function* () {
    yield promise;
  })();
}
