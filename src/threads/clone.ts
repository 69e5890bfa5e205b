/** The checks around structured cloning, which is silent about some of what it cannot copy. */
import { types } from "node:util";
import { describe } from "../runtime/arguments.js";
import { findSource } from "../runtime/cancellation.js";
import { cannotBeCloned } from "../runtime/errors.js";
import { isMarked } from "./transfer.js";

/** Whether `value` is its own clone. */
export function isScalar(value: unknown): boolean {
  const type = typeof value;
  return type === "object" ? value === null : type !== "function" && type !== "symbol";
}

/** Whether `value` is a plain object of scalars. Such an object needs no survey, and copies fast. */
export function isFlat(value: unknown, isSimple = isScalar): value is object {
  if (typeof value !== "object" || value === null) return false;
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const key in value) if (!isSimple(value[key as keyof object])) return false;
  return true;
}

export interface Survey {
  /** How many objects there are, which bounds how deep they nest. */
  objects: number;
  /** The buffers that were marked with `transfer`. */
  transfers: ArrayBuffer[];
}

function partsOf(value: object): Iterable<unknown> {
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === Array.prototype) return Object.values(value);
  if (ArrayBuffer.isView(value)) return [value.buffer];
  if (types.isMap(value)) return [...value.keys(), ...value.values()];
  if (types.isSet(value)) return value;
  if (types.isNativeError(value)) return [value.cause];
  const isContext = findSource(value) !== undefined || value instanceof AbortController;
  if (!isContext && Reflect.get(value, "cannotBeCloned") !== cannotBeCloned) {
    return Object.values(value);
  }
  const kind = isContext ? "a Context or an AbortSignal" : "a channel or an AtomicInt";
  throw new TypeError(`it holds ${kind}, which crosses only as a top-level argument of go()`);
}

/**
 * Looks through a value that is about to be cloned, and throws if it holds something that crosses
 * only by reference. Cloning alone would turn an `AbortSignal` into `{}`.
 */
export function survey(root: unknown): Survey {
  const transfers: ArrayBuffer[] = [];
  const objects = new Set<object>();
  if (typeof root === "object" && root !== null && !isFlat(root)) objects.add(root);
  for (const object of objects) {
    // Making a view throws if the buffer is detached, where Node 20 would move an empty one.
    if (isMarked(object)) transfers.push(new Uint8Array(object).buffer);
    for (const part of partsOf(object)) {
      if (typeof part === "object" && part !== null) objects.add(part);
    }
  }
  return { objects: objects.size, transfers };
}

/** A copy of `value`. Throws whatever stands in the way. */
export function clone<T>(value: T): T {
  if (isScalar(value)) return value;
  survey(value);
  return structuredClone(value);
}

/** The error for `what`, which could not be cloned because of `cause`. */
export function cannotCross(what: string, cause: unknown): TypeError {
  const why = (cause as Partial<Error> | null | undefined)?.message ?? describe(cause);
  return new TypeError(`${what} cannot cross threads: ${why}`, { cause });
}
