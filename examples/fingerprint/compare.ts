import type { Context } from "gopark";
import { Threads } from "gopark/threads";
import { fingerprint, request } from "./client.js";
import type { tasks } from "./hash-file.js";
import type { FingerprintService } from "./service.js";

/** Times the same request on the main thread and on worker threads, with the files now cached. */
export async function compareWithThreads(
  ctx: Context,
  service: FingerprintService,
  url: string,
): Promise<void> {
  async function timed(): Promise<{ ms: number; digest: string }> {
    const start = performance.now();
    const lines = await request(ctx, url);
    const stopped = lines.at(-1)?.stopped;
    if (stopped) throw new Error(`a timed request did not complete: ${stopped}`);
    return { ms: performance.now() - start, digest: fingerprint(lines) };
  }

  const alone = await timed();
  await using threads = new Threads<typeof tasks>(new URL("./hash-file.ts", import.meta.url), {
    workerOptions: { execArgv: ["--import", new URL("./register-tsx.js", import.meta.url).href] },
  });
  service.hash = (fileCtx, path) => threads.go("hashFile", fileCtx, path);
  const threaded = await timed();
  if (threaded.digest !== alone.digest)
    throw new Error("the folder changed between the timed requests");
  console.log(
    `Speed-up on ${threads.procs} threads: ${(alone.ms / threaded.ms).toFixed(2)}x ` +
      `(${alone.ms.toFixed(0)} ms on the main thread, ${threaded.ms.toFixed(0)} ms on threads, start-up included)`,
  );
}
