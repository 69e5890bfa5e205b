/** A Cloudflare Worker. Each request ends before the turn that its scheduler has asked for. */
import { background, Chan, GoPool, go, sleep, withTimeout } from "gopark";

export default {
  async fetch(request) {
    const count = Number(new URL(request.url).searchParams.get("count"));
    const [ctx, cancel] = withTimeout(background(), 10_000);
    const ch = new Chan();
    go(async () => {
      for (let i = 0; i < count; i++) await ch.send(1, ctx.signal);
      ch.close();
    });
    if (count % 2 === 1) await sleep(15, ctx);
    let sum = 0;
    for await (const value of new GoPool(4).map(ch, (one) => one, { ctx })) sum += value;
    cancel();
    return new Response(String(sum));
  },
};
