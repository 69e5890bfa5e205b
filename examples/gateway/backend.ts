import { background, Chan, go } from "gopark";
import { requestContext } from "gopark/node";
import { serveLocally } from "../loopback.js";

const DATA: Record<string, number> = { price: 12, stock: 3 };

/**
 * A replica that misbehaves on demand, by product: `stuck` is never answered, `broken` fails,
 * `reset` drops the connection, and `held` waits for `release`. A `sluggish` replica never answers
 * for `tail` either.
 */
export async function startBackend({ sluggish = false } = {}) {
  const holding = new Chan<void>(Infinity);
  const release = new Chan<void>();
  const server = await serveLocally((request, response) =>
    go(async () => {
      const ctx = requestContext(background(), response);
      const [, part = "", id] = request.url?.split("/") ?? [];
      if (id === "stuck" || (id === "tail" && sluggish)) return ctx.done().recv();
      if (id === "reset") return response.destroy();
      if (id === "broken") return response.writeHead(500).end();
      if (id === "held") {
        holding.trySend();
        await release.recv(ctx);
      }
      return response.end(JSON.stringify(DATA[part]));
    }),
  );
  return { ...server, holding, release };
}
