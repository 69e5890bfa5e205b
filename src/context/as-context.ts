import { type Ctx, sourceOf } from "../runtime/cancellation.js";
import type { CancelSource } from "../runtime/wait.js";
import { type Context, ContextNode } from "./context.js";
import { background } from "./derive.js";
import { Scope } from "./scope.js";

/** Listens to its signal only while something waits on it, so it needs no `cancel`. */
class SignalScope extends Scope {
  constructor(
    private readonly outside: AbortSignal,
    private readonly source: CancelSource,
  ) {
    super({
      joined: () => this.followSignal(source),
      withdrawn: () => {
        if (!this.inDemand) this.leaveSignal();
      },
    });
  }

  override poll(): void {
    this.pollSignal(this.source);
  }

  override pollExactly(): void {
    this.poll();
  }

  /** The outside signal itself: there is no telling when a signal of our own is still in use. */
  override signal(): AbortSignal {
    return this.outside;
  }
}

const views = /* @__PURE__ */ new WeakMap<Ctx, Context>();

/**
 * The `Context` to hand to a user's function, whichever kind of `ctx` its caller gave. It stays
 * valid after the function returns, since a result such as a response may still depend on it.
 */
export function asContext(ctx: Ctx | undefined): Context {
  if (ctx === undefined) return background();
  if (ctx instanceof ContextNode) return ctx;
  let view = views.get(ctx);
  if (view === undefined) {
    view = new ContextNode(new SignalScope(ctx as AbortSignal, sourceOf(ctx)), undefined);
    views.set(ctx, view);
  }
  return view;
}
