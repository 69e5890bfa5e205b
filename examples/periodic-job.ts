// A job on a steady beat. Unlike with `setInterval`, runs never overlap and missed ticks are dropped.
import { type Context, select, sleep, Ticker } from "gopark";
import { main } from "gopark/node";

async function beToldToStop(ctx: Context): Promise<void> {
  process.kill(process.pid, "SIGTERM");
  await ctx.done().recv();
}

await main(async (ctx, graceCtx) => {
  const ticker = new Ticker(10);
  for (let run = 1; ; run++) {
    await select({ tick: ticker.chan, stop: ctx });
    if (ctx.err()) break;
    console.log(`run ${run} started`);
    if (run === 3) await beToldToStop(ctx);
    // Slower than the beat, and under `graceCtx`, so that the signal lets it finish.
    await sleep(25, graceCtx);
    console.log(`run ${run} finished`);
  }
  ticker.stop();
  console.log(`stopped: ${(ctx.cause() as Error).message}`);
});
