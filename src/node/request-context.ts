import type { EventEmitter } from "node:events";
import type { ServerResponse } from "node:http";
import type { Http2ServerResponse } from "node:http2";
import type { Context } from "../context/context.js";
import { background, type Cancel, withCancel, withSignal } from "../context/derive.js";
import { badType } from "../runtime/arguments.js";
import type { Ctx } from "../runtime/cancellation.js";

/** A `ServerResponse` or an `Http2ServerResponse`, by shape, so that Node's types are not needed. */
export interface HttpResponse {
  /** Whether `end` has been called. */
  readonly writableEnded: boolean;
  /** Sends the status and headers. */
  writeHead(statusCode: number): unknown;
}

type Response = ServerResponse | Http2ServerResponse;

/** One for each response and connection, so that none gets a listener for each call. */
const lifetimes = /* @__PURE__ */ new WeakMap<EventEmitter, Context>();

function lifetimeOf(emitter: EventEmitter, begin: () => Context): Context {
  const lifetime = lifetimes.get(emitter) ?? begin();
  lifetimes.set(emitter, lifetime);
  return lifetime;
}

function disconnect(cancel: Cancel): void {
  cancel(new Error("client disconnected"));
}

function connectionLifetime({ req: { socket } }: Response): Context {
  return lifetimeOf(socket, () => {
    const [ctx, cancel] = withCancel(background());
    if (socket.destroyed) disconnect(cancel);
    else socket.once("close", () => disconnect(cancel));
    return ctx;
  });
}

/** HTTP/2 ends an answer that can have no body, such as one to HEAD, as it sends the headers. */
function isAnswered(response: Response): boolean {
  const { stream } = response as Partial<Http2ServerResponse>;
  return response.writableEnded || (stream?.headersSent === true && !stream.aborted);
}

function responseLifetime(response: Response): Context {
  const { stream } = response as Partial<Http2ServerResponse>;
  // For HEAD, an HTTP/2 response counts as finished from the start, and only its stream closes.
  const finished = response.writableFinished && isAnswered(response);
  const over = response.destroyed || stream?.destroyed || finished;
  // A pipelined response has no socket until its turn, and is not told if that closes before then.
  const queued = !over && response.socket === null;
  const [ctx, cancel] = withCancel(queued ? connectionLifetime(response) : background());
  const end = (): void => (isAnswered(response) ? cancel() : disconnect(cancel));
  if (over) {
    end();
  } else {
    (response as EventEmitter).once("finish", end).once("close", end);
    stream?.once("close", end);
  }
  return ctx;
}

/**
 * A child of `parent` that ends when the client disconnects or the response finishes, so it needs
 * no `cancel`. After a disconnect its `cause()` is an error that says so.
 *
 * @param response Node's own, HTTP/1 or HTTP/2: `res` in Express, `reply.raw` in Fastify.
 */
export function requestContext(parent: Ctx, response: HttpResponse): Context {
  const raw = response as Response;
  if (typeof raw?.writeHead !== "function" || typeof raw.once !== "function") {
    throw badType("response", "a ServerResponse (in Fastify, reply.raw)", response);
  }
  const lifetime = lifetimeOf(raw, () => responseLifetime(raw));
  return withSignal(parent, lifetime)[0];
}
