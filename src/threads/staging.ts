/**
 * Shared memory for the snapshots of large byte arguments. Home must keep a snapshot until its call
 * has started, and posting an ordinary one would copy it twice more. A shared one is posted without
 * a copy, however often the call moves, and the worker that claims the call copies it out.
 *
 * - Blocks are reused, since new memory costs more than the copy does.
 * - Shared memory does not hurry the collector, so the total is capped until it has been collected.
 * - Free blocks are held weakly, so an idle process gives them back.
 */

/** Beyond this many bytes in all, a snapshot is an ordinary copy. */
const MAX_BYTES = 1 << 26;
/**
 * glibc returns free memory to the system once it has twice the largest buffer that it has ever
 * freed, and taking that back costs more than copying into it. V8 frees about 32 MB of buffers at
 * a time, so one untouched buffer of this size, once collected, lets callers and workers reuse those.
 */
const ALLOCATOR_HINT = 20 << 20;

/** By the logarithm of their size. */
const free: WeakRef<SharedArrayBuffer>[][] = [];
let allotted = 0;
const collected = /* @__PURE__ */ new FinalizationRegistry<number>((size) => {
  allotted -= size;
});

/** A block of at least this many bytes, if there is room for one. */
export function takeBlock(bytes: number): SharedArrayBuffer | undefined {
  const order = Math.ceil(Math.log2(bytes));
  while (free[order]?.length) {
    const block = free[order].pop()?.deref();
    if (block !== undefined) return block;
  }
  const size = 2 ** order;
  if (allotted + size > MAX_BYTES) return undefined;
  if (allotted === 0) Buffer.allocUnsafeSlow(ALLOCATOR_HINT);
  const block = new SharedArrayBuffer(size);
  allotted += size;
  collected.register(block, size);
  return block;
}

/** Takes back a block that no worker will read again. */
export function freeBlock(block: SharedArrayBuffer): void {
  const order = Math.log2(block.byteLength);
  free[order] ??= [];
  free[order].push(new WeakRef(block));
}
