import { types } from "node:util";
import { badType } from "../runtime/arguments.js";

const marked = new WeakSet<object>();

/**
 * Marks a buffer to be moved instead of copied, wherever it is in a call's arguments or result.
 * Pass on what this returns. The sender's buffer is detached when it crosses.
 *
 * A view of only part of its buffer, as a small `Buffer` is, cannot take the rest with it. It is
 * left as it is, and the copy that this returns is moved.
 */
export function transfer<T extends ArrayBuffer | ArrayBufferView>(buffer: T): T {
  const whole: unknown = ArrayBuffer.isView(buffer) ? buffer.buffer : buffer;
  if (!types.isArrayBuffer(whole)) {
    throw badType("buffer", "an ArrayBuffer or a view of one", whole);
  }
  if (!ArrayBuffer.isView(buffer) || buffer.byteLength === whole.byteLength) {
    marked.add(whole);
    return buffer;
  }
  const copy = whole.slice(buffer.byteOffset, buffer.byteOffset + buffer.byteLength) as ArrayBuffer;
  marked.add(copy);
  const View = buffer.constructor as new (buffer: ArrayBuffer) => T;
  return Buffer.isBuffer(buffer) ? (Buffer.from(copy) as ArrayBufferView as T) : new View(copy);
}

export function isMarked(buffer: object): buffer is ArrayBuffer {
  return marked.has(buffer);
}
