import { isThenable } from "../runtime/arguments.js";
import { type Ctx, sourceOf, watch } from "../runtime/cancellation.js";
import { NO_ARGUMENTS, Task } from "../runtime/task.js";
import { wakeInTurn } from "../runtime/wait.js";
import { type Channel, checkValue, failureOf } from "./channel.js";
import type { Puller } from "./pull.js";
import { send } from "./send.js";

/**
 * Starts a goroutine called `name` for each input, which moves its values to `output`. The last to
 * end closes `output`.
 *
 * The first error, or the end of `ctx`, stops them all. Values in their hands then go into the
 * buffer, whatever its capacity, so that none is lost and no goroutine waits for a receiver.
 */
export function pump<T>(
  name: string,
  inputs: readonly Puller<T>[],
  output: Channel<T>,
  ctx: Ctx | undefined,
): void {
  const source = ctx === undefined ? undefined : sourceOf(ctx);
  let running = inputs.length;
  let failure: unknown;

  function stop(error: unknown): void {
    if (failure !== undefined) return;
    failure = failureOf(error);
    for (let sender = output.senders.head; sender; sender = output.senders.head) {
      output.overfill(sender.value);
      wakeInTurn(sender);
    }
    for (const input of inputs) input.interrupt();
  }

  function stopped(): boolean {
    source?.poll();
    return failure !== undefined;
  }

  async function move(input: Puller<T>): Promise<void> {
    try {
      while (!stopped()) {
        const next = input.next();
        const step = isThenable(next) ? await next : next;
        if (step.done) break;
        checkValue(step.value);
        if (failure === undefined) await send(output, step.value, undefined);
        else if (!output.offer(step.value)) output.overfill(step.value);
      }
    } catch (error) {
      stop(error);
    }
    await input.release();
    if (--running === 0) finish();
  }

  function finish(): void {
    unwatch?.();
    if (!output.closed) output.close(failure);
  }

  if (source?.ended()) stop(source.reason());
  const unwatch = source?.ended() === false ? watch(source, () => stop(source.reason())) : null;
  if (running === 0) finish();
  for (const input of inputs) new Task(() => move(input), NO_ARGUMENTS, undefined, name).start();
}
