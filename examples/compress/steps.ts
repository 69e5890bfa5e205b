import { gzipSync } from "node:zlib";
import { serve } from "gopark/threads";

/** Gzip allows a file to be several compressed blocks in a row, so each can be made by itself. */
export const tasks = serve({
  compress: (block: Buffer) => gzipSync(block, { level: 9 }),
});
