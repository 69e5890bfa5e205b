import { checkFunction } from "../runtime/arguments.js";
import { type Ctx, sourceOf, watch } from "../runtime/cancellation.js";
import { Task } from "../runtime/task.js";

/**
 * Runs `fn` as a goroutine once `ctx` ends, or soon if it has already.
 *
 * @returns `stop`, which gives true if it kept `fn` from running.
 */
export function afterFunc(ctx: Ctx, fn: () => unknown): () => boolean {
  const source = sourceOf(ctx);
  checkFunction("fn", fn);
  const task = new Task(fn);
  source.poll();
  if (!source.ended()) return watch(source, () => task.start());
  task.start();
  return () => false;
}
