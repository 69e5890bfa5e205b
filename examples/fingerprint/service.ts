import { once } from "node:events";
import { createServer, type Server, type ServerResponse } from "node:http";
import { join } from "node:path";
import { Chan, type Context, GoPool, WaitGroup, withTimeout } from "gopark";
import { requestContext } from "gopark/node";
import type { hashFile } from "./hash-file.js";
import { type Found, walk } from "./walk.js";

export const MAX_OPEN_FILES = 16;
const MAX_TIMEOUT = 8000;

/** One line of a response: a file, or last of all the reason why the list is cut short. */
export type Line = Partial<Found> & { sha256?: string; bytes?: number; stopped?: string };

/** `GET /?name=…&timeout=…` streams one line of JSON for each file under `root`. */
export class FingerprintService {
  readonly server: Server;
  /** How each request ended, by its name. */
  readonly outcomes = new Map<string, string>();
  readonly handlers = new WaitGroup();
  peakOpenFiles = 0;
  #openFiles = 0;
  /** One pool for all requests, so the cap holds however many there are. */
  readonly #pool = new GoPool(MAX_OPEN_FILES);

  constructor(
    parent: Context,
    readonly root: string,
    public hash: typeof hashFile,
  ) {
    this.server = createServer((request, response) => {
      const query = new URLSearchParams(request.url?.split("?")[1]);
      const timeout = Math.min(Number(query.get("timeout")) || MAX_TIMEOUT, MAX_TIMEOUT);
      const [ctx, cancel] = withTimeout(requestContext(parent, response), timeout);
      this.handlers.go(async () => {
        using _ = cancel;
        this.outcomes.set(query.get("name") ?? "", await this.#respond(ctx, response));
      });
    });
  }

  async #respond(ctx: Context, response: ServerResponse): Promise<string> {
    const found = Chan.from(walk(this.root), { capacity: 256, ctx });
    const lines = this.#pool.map(found, (file, fileCtx) => this.#describe(fileCtx, file), {
      ctx,
      ordered: false,
    });
    let sent = 0;
    response.setHeader("content-type", "application/x-ndjson");
    try {
      for await (const line of lines) {
        sent++;
        if (!response.write(`${JSON.stringify(line)}\n`))
          await once(response, "drain", { signal: ctx.signal });
      }
      response.end();
      return `completed, ${sent} files`;
    } catch (error) {
      const stopped = response.destroyed ? "client left" : (ctx.err() ?? (error as Error)).message;
      response.end(`${JSON.stringify({ stopped })}\n`);
      return `cancelled after ${sent} files: ${stopped}`;
    }
  }

  async #describe(ctx: Context, file: Found): Promise<Line> {
    if (file.error) return file;
    this.peakOpenFiles = Math.max(this.peakOpenFiles, ++this.#openFiles);
    try {
      return { ...file, ...(await this.hash(ctx, join(this.root, file.path))) };
    } catch (error) {
      if (ctx.err()) throw error;
      return { ...file, error: (error as Error).message };
    } finally {
      this.#openFiles--;
    }
  }
}
