import type { Runnable } from "./run-queue.js";

/**
 * The one place where debugging and testing attach. While a hook is set the scheduler grants no
 * credit, so every scheduling point passes through it, and the fast path never has to look.
 */
export interface Hook {
  /**
   * A goroutine was created for `fn`, in its creator's async context. It begins when `start`
   * resumes. The function returned runs in place of `body`.
   */
  spawn(start: Runnable, fn: { name: string }, body: () => unknown): () => unknown;
  /** The calling goroutine has blocked. */
  park(wait: Runnable): void;
  /** `wait` can go on: the caller woke it, started it, or (if it never parked) is yielding on it. */
  ready(wait: Runnable): void;
  /** `wait` is about to settle. */
  resume(wait: Runnable): void;
  /** Returns true to take `runnable` instead of the run queue, and to resume it later. */
  schedule(runnable: Runnable): boolean;
  /** The slice was spent, and the thread goes back to the event loop. */
  preempt(): void;
  /** Work outside this thread's scheduler, such as a call on a worker, lasts until `promise` settles. */
  external?(promise: Promise<unknown>): void;
}

export let hook: Hook | undefined;

/** Use the scheduler's `attachHook`, which also takes back the credit. */
export function setHook(next: Hook | undefined): void {
  hook = next;
}
