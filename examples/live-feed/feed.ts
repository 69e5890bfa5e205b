// Server-sent events: a client that is too slow is cut off, and holds up neither news nor others.
import type { RequestListener } from "node:http";
import { pipeline } from "node:stream/promises";
import { Broadcast, type Context, LaggedError, select } from "gopark";
import { requestContext } from "gopark/node";

export const news = new Broadcast<string>();
/** A client gets the current banner when it connects, and after that only the latest. */
export const banner = new Broadcast<string>({ replay: 1 });

function event(name: string, data: unknown): string {
  return `event: ${name}\ndata: ${JSON.stringify(data)}\n\n`;
}

async function* eventsFor(ctx: Context): AsyncGenerator<string> {
  using stories = news.subscribe({ capacity: 16, ctx });
  using banners = banner.subscribe({ capacity: 1, overflow: "dropOldest", ctx });
  try {
    for (;;) {
      const next = await select({ news: stories, banner: banners });
      if (!next.ok) return;
      yield event(next.case, next.value);
    }
  } catch (error) {
    if (!(error instanceof LaggedError)) throw error;
    yield event("lagged", "reconnect to catch up");
  }
}

/** Each response lasts until its client leaves, `news` is closed, or `parent` ends. */
export function serveFeed(parent: Context): RequestListener {
  return (_, response) => {
    const ctx = requestContext(parent, response);
    response.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-store" });
    // `pipeline` asks for the next event only when the socket has room for it.
    pipeline(eventsFor(ctx), response, { signal: ctx.signal }).catch((error) => {
      if (!ctx.err()) console.error(error);
    });
  };
}
