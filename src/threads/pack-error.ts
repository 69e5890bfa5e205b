/** Carries thrown values across threads. Structured cloning drops an error's name and fields. */
import { types } from "node:util";
import { describe } from "../runtime/arguments.js";
import { CanceledError, DeadlineExceededError, DeadlockError, Panic } from "../runtime/errors.js";
import { PoolClosedError, PoolFullError } from "../tasks/errors.js";
import { cannotCross, clone } from "./clone.js";
import { ThreadLostError } from "./errors.js";

/** An error arrives as the first of these that it is an instance of. */
const CLASSES = [
  Panic,
  CanceledError,
  DeadlineExceededError,
  DeadlockError,
  PoolClosedError,
  PoolFullError,
  ThreadLostError,
  AggregateError,
  EvalError,
  RangeError,
  ReferenceError,
  SyntaxError,
  TypeError,
  URIError,
];

type Field = [key: string, value: Part, enumerable: boolean];
/** A plain value, an index into the list of errors, or an array that holds errors. */
type Part = { value: unknown } | number | Part[];

/** The errors are listed flat, so a chain of causes may be of any length, or a circle. */
export interface PackedError {
  root: Part;
  errors: { classIndex: number; fields: Field[] }[];
}

function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

function keysOf(error: Error): Set<string> {
  // A DOMException inherits its `code`.
  const inherited = ["name", "message", "stack", "code"].filter((key) => key in error);
  return new Set([...inherited, ...Object.getOwnPropertyNames(error)]);
}

/** Never throws. A field that cannot be cloned is replaced by its description. */
export function packError(thrown: unknown): PackedError {
  const indexes = new Map<Error, number>();
  const indexOf = (error: Error): number => {
    if (!indexes.has(error)) indexes.set(error, indexes.size);
    return indexes.get(error) as number;
  };
  const packItem = (value: unknown): Part =>
    isError(value) ? indexOf(value) : { value: clone(value) };
  const packField = (error: Error, key: string): Part => {
    let value: unknown;
    try {
      value = Reflect.get(error, key);
      return Array.isArray(value) && value.some(isError) ? value.map(packItem) : packItem(value);
    } catch {
      return { value: `[${describe(value)}]` };
    }
  };

  let root: Part;
  try {
    root = packItem(thrown);
  } catch (cause) {
    root = indexOf(cannotCross(`the value thrown (${describe(thrown)})`, cause));
  }
  const errors: PackedError["errors"] = [];
  for (const error of indexes.keys()) {
    const visible = new Set(Object.keys(error));
    errors.push({
      classIndex: CLASSES.findIndex((Class) => error instanceof Class),
      fields: Array.from(keysOf(error), (key) => [key, packField(error, key), visible.has(key)]),
    });
  }
  return { root, errors };
}

export function unpackError({ root, errors }: PackedError): unknown {
  const made = errors.map(({ classIndex }): Error => {
    return Reflect.construct(Error, [], CLASSES[classIndex] ?? Error);
  });
  const unpack = (part: Part): unknown => {
    if (typeof part === "number") return made[part];
    return Array.isArray(part) ? part.map(unpack) : part.value;
  };
  errors.forEach(({ fields }, index) => {
    for (const [key, part, enumerable] of fields) {
      const field = { value: unpack(part), enumerable, writable: true, configurable: true };
      Object.defineProperty(made[index], key, field);
    }
  });
  return unpack(root);
}
