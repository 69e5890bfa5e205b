import { createHash } from "node:crypto";
import { close, closeSync, constants, open, openSync, read, readSync } from "node:fs";
import { promisify } from "node:util";
import { isMainThread } from "node:worker_threads";
import { type Context, Pool } from "gopark";
import { serve } from "gopark/threads";

const readAsync = promisify(read);

/** A worker may block, which is far cheaper. The main thread has requests to serve. */
const files = isMainThread
  ? {
      open: promisify(open),
      read: async (fd: number, into: Buffer) =>
        (await readAsync(fd, into, 0, into.length, null)).bytesRead,
      close: promisify(close),
    }
  : { open: openSync, read: readSync, close: closeSync };

const buffers = new Pool(() => Buffer.allocUnsafeSlow(256 * 1024));

export async function hashFile(
  ctx: Context,
  path: string,
): Promise<{ sha256: string; bytes: number }> {
  // A file that has turned into a link since the walk could lead out of the folder.
  const fd = await files.open(
    path,
    constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK,
  );
  const buffer = buffers.get();
  try {
    const hash = createHash("sha256");
    for (let bytes = 0; ; ) {
      if (ctx.err()) throw ctx.err();
      const bytesRead = await files.read(fd, buffer);
      if (bytesRead === 0) return { sha256: hash.digest("hex"), bytes };
      hash.update(buffer.subarray(0, bytesRead));
      bytes += bytesRead;
    }
  } finally {
    buffers.put(buffer);
    await files.close(fd);
  }
}

/** This file is also the entry of the worker threads. */
export const tasks = serve({ hashFile });
