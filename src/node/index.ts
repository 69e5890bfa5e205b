/**
 * What ties goroutines to a Node process: a main goroutine with graceful shutdown and a deadlock
 * report, and a context for each HTTP request.
 *
 * @module gopark/node
 */
export { type MainOptions, main } from "./main.js";
export { type HttpResponse, requestContext } from "./request-context.js";
