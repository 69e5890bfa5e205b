// A Fastify gateway (gateway.ts), and a client that takes it through each of its defences.
import { go } from "gopark";
import { main } from "gopark/node";
import { startBackend } from "./backend.js";
import { createGateway } from "./gateway.js";

await main(async (ctx, graceCtx) => {
  await using first = await startBackend({ sluggish: true });
  await using second = await startBackend();
  const replicas = [first.url, second.url];
  const app = createGateway(graceCtx, { replicas, maxInFlight: 1, maxWaiting: 0 });
  const url = await app.listen({ host: "127.0.0.1", port: 0 });
  const closed = go(async () => {
    await ctx.done().recv();
    await app.close();
  });

  async function show(label: string, product: string): Promise<void> {
    const response = await fetch(`${url}/products/${product}`);
    console.log(`${label}: ${response.status} ${await response.text()}`);
  }

  await show("fan-out", "kettle");
  await show("slow replica, hedged", "tail");
  await show("failing backends", "broken");
  await show("deadline", "stuck?timeout=50");

  const inFlight = go(show, "in flight at SIGTERM", "held");
  await first.holding.recv();
  await show("load shedding", "kettle");

  process.kill(process.pid, "SIGTERM");
  await ctx.done().recv();
  await show("during shutdown", "kettle");
  first.release.close();
  await Promise.all([inFlight, closed]);
  console.log("shut down");
});
