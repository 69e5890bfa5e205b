import { badType } from "../runtime/arguments.js";

/** One `withValue`. The chain skips contexts without a value, so it keeps none of them alive. */
export interface Binding {
  readonly key: ContextKey<unknown>;
  readonly value: unknown;
  readonly outer: Binding | undefined;
}

/** A walk longer than this is remembered, so that a look-up at every depth stays linear. */
const LONG_WALK = 32;

/** Names a context value of type `T`. Two keys are distinct even if their names are equal. */
export class ContextKey<T> {
  /** Never set. It ties the key to `T`. */
  declare readonly type?: T;
  /** For display only. */
  readonly name: string;
  #found: WeakMap<Binding, unknown> | undefined;

  constructor(name: string) {
    if (typeof name !== "string") throw badType("name", "a string", name);
    this.name = name;
  }

  /** @internal */
  lookUp(innermost: Binding | undefined): T | undefined {
    let binding = innermost;
    let steps = 0;
    for (; binding !== undefined && binding.key !== this && !this.#found?.has(binding); steps++) {
      binding = binding.outer;
    }
    const value = binding && (binding.key === this ? binding.value : this.#found?.get(binding));
    if (steps > LONG_WALK) this.#remember(innermost, steps, value);
    return value as T | undefined;
  }

  #remember(innermost: Binding | undefined, steps: number, value: unknown): void {
    this.#found ??= new WeakMap();
    for (let binding = innermost, i = 0; binding && i < steps; binding = binding.outer, i++) {
      if (i % LONG_WALK === 0) this.#found.set(binding, value);
    }
  }
}

export function checkKey(key: unknown): void {
  if (!(key instanceof ContextKey)) throw badType("key", "a ContextKey", key);
}
