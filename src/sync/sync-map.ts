import { checkFunction } from "../runtime/arguments.js";
import { type Ctx, liveSource } from "../runtime/cancellation.js";
import { proceedWith, refuse } from "../runtime/wait.js";
import { KeyedMutex } from "./keyed-mutex.js";

/**
 * A `Map`, whose own methods are atomic already, with two more that stay atomic for each key across
 * `await`s. A `set`, `delete` or `clear` made while one of them runs counts as coming after it, and
 * so is never undone by it.
 */
export class SyncMap<K, V> extends Map<K, V> {
  readonly #locks = new KeyedMutex<K>();
  /** Keys whose function is running, and has not been overtaken by a plain write. */
  readonly #untouched = new Set<K>();

  /** @param entries The first keys and values. */
  constructor(entries?: Iterable<readonly [K, V]> | null) {
    // `Map` would call `set` before the fields of this class exist.
    super();
    for (const [key, value] of entries ?? []) super.set(key, value);
  }

  /**
   * Stores and gives `fn(current)`. Calls for one key take turns, in order. If `fn` fails nothing
   * is stored. `ctx` cancels only the wait for a turn, and `fn` is then never called.
   */
  update(key: K, fn: (current: V | undefined) => V | PromiseLike<V>, ctx?: Ctx): Promise<V> {
    try {
      checkFunction("fn", fn);
      return this.#storeInTurn(key, () => fn(super.get(key)), ctx);
    } catch (error) {
      return refuse(error);
    }
  }

  /**
   * Gives the value of `key`, first storing `fn()` if it has none. Callers for one key share one
   * `fn`; if it fails, the next tries its own. `ctx` cancels only the wait for a turn.
   */
  loadOrCreate(key: K, fn: () => V | PromiseLike<V>, ctx?: Ctx): Promise<V> {
    try {
      checkFunction("fn", fn);
      liveSource(ctx);
      if (super.has(key)) return proceedWith(super.get(key) as V);
      return this.#storeInTurn(key, () => (super.has(key) ? (super.get(key) as V) : fn()), ctx);
    } catch (error) {
      return refuse(error);
    }
  }

  /** As in `Map`. */
  override set(key: K, value: V): this {
    this.#untouched.delete(key);
    return super.set(key, value);
  }

  /** As in `Map`. */
  override delete(key: K): boolean {
    this.#untouched.delete(key);
    return super.delete(key);
  }

  /** As in `Map`. */
  override clear(): void {
    this.#untouched.clear();
    super.clear();
  }

  #storeInTurn(key: K, compute: () => V | PromiseLike<V>, ctx: Ctx | undefined): Promise<V> {
    const store = async (): Promise<V> => {
      this.#untouched.add(key);
      try {
        const value = await compute();
        if (this.#untouched.has(key)) super.set(key, value);
        return value;
      } finally {
        this.#untouched.delete(key);
      }
    };
    return this.#locks.withLock(key, store, ctx);
  }
}
