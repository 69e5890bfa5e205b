// Many writers, few inserts, and no row lost at shutdown.
import { batches, Chan, type Context, ErrGroup, go, select, sleep } from "gopark";
import { main } from "gopark/node";

const table: string[] = [];
let accepted = 0;

async function insert(rows: readonly string[], ctx: Context): Promise<void> {
  await sleep(2, ctx);
  table.push(...rows);
}

await main(async (ctx, graceCtx) => {
  const queue = new Chan<string>(256);

  // Under `graceCtx`: the signal must not stop it from draining the queue.
  const batcher = new ErrGroup(graceCtx);
  batcher.go(async (ctx) => {
    for await (const rows of batches(queue, { size: 100, linger: 20, ctx }))
      await insert(rows, ctx);
  });

  async function write(name: string): Promise<void> {
    for (let n = 0; !ctx.err(); n++) {
      // Exactly one case takes effect, so a row is either queued or known not to be.
      const row = queue.sendCase(`${name}/${n}`);
      const r = await select({ row, shutdown: ctx, insertFailed: batcher.ctx });
      if (r.case !== "row") return;
      if (++accepted === 1234) process.kill(process.pid, "SIGTERM");
    }
  }

  await Promise.all(["a", "b", "c"].map((name) => go(write, name)));
  // Only now, with every sender gone, is closing safe.
  queue.close();
  await batcher.wait();
});

console.log(`accepted ${accepted} rows, stored ${new Set(table).size}`);
