// A payment handler beside goroutines that never wait for anything. With bare promises they would
// keep the event loop from ever turning; here it gets the thread back after each time slice.
import { createHash } from "node:crypto";
import { type Context, go, gosched, Mutex, shouldYield, withCancel } from "gopark";
import { main, requestContext } from "gopark/node";
import { serveLocally } from "./loopback.js";

const HOGS = 50;
const PAYMENTS = 10;

async function hog(ctx: Context): Promise<void> {
  for (let digest = "seed"; !ctx.err(); ) {
    digest = createHash("sha256").update(digest).digest("hex");
    if (shouldYield()) await gosched();
  }
}

await main(async (ctx, graceCtx) => {
  const account = { lock: new Mutex(), balance: 100 };
  await using server = await serveLocally((_, response) =>
    go(async () => {
      using _held = await account.lock.lock(requestContext(graceCtx, response));
      account.balance -= 5;
      response.end();
    }),
  );

  const [hogging, stopHogging] = withCancel(ctx);
  using _ = stopHogging;
  for (let i = 0; i < HOGS; i++) go(hog, hogging);
  // New goroutines take their first turns in order. After that, those who wake go ahead of hogs.
  await gosched();

  let slowest = 0;
  for (let i = 0; i < PAYMENTS; i++) {
    const start = performance.now();
    await fetch(server.url, { method: "POST", signal: ctx.signal });
    slowest = Math.max(slowest, performance.now() - start);
  }
  console.log(`${PAYMENTS} payments beside ${HOGS} hogs, balance ${account.balance}`);
  console.log(`slowest payment: ${Math.round(slowest)} ms`);
});
