/** What cloning does to a type. Types cannot see a `#private` field or tell a getter from a field. */

/**
 * What arrives as it left. `Blob`, `KeyObject`, `X509Certificate`, `BlockList` and `Histogram` are
 * known by their members, so that this needs no Node types.
 */
export type Whole =
  | string
  | number
  | bigint
  | boolean
  | null
  | undefined
  // biome-ignore lint/suspicious/noConfusingVoidType: it is what many functions return
  | void
  | Date
  | RegExp
  | ArrayBuffer
  | SharedArrayBuffer
  | ArrayBufferView
  | Record<"size" | "arrayBuffer" | "slice", unknown>
  | Record<"type" | "equals" | "export", unknown>
  | Record<"fingerprint256" | "checkHost", unknown>
  | Record<"addSubnet" | "addRange", unknown>
  | Record<"percentileBigInt", unknown>;

/** Any function or class. */
export type Callable =
  ((...args: never[]) => unknown) | (abstract new (...args: never[]) => unknown);

/**
 * What a `T` is once it has crossed threads: an instance loses its methods, and what cannot cross
 * is `never`.
 */
export type Cloned<T> = unknown extends T
  ? T
  : T extends Whole
    ? T
    : T extends
          | Callable
          | symbol
          | PromiseLike<unknown>
          | Record<"searchParams" | "toJSON", unknown>
      ? never
      : T extends ReadonlyMap<infer K, infer V>
        ? Map<Cloned<K>, Cloned<V>>
        : T extends ReadonlySet<infer V>
          ? Set<Cloned<V>>
          : T extends readonly (infer E)[]
            ? E[] extends T
              ? T extends unknown[]
                ? Cloned<E>[]
                : readonly Cloned<E>[]
              : { [I in keyof T]: Cloned<T[I]> }
            : {
                [K in keyof T as NonNullable<T[K]> extends never
                  ? K
                  : 0 extends 1 & T[K]
                    ? K
                    : NonNullable<T[K]> extends Callable
                      ? never
                      : K]: Cloned<T[K]>;
              };

/** `T` if a clone of one is still a `T`, and else `never`: the function would miss its methods. */
export type Cloneable<T> = T extends unknown
  ? [Cloned<T>] extends [never]
    ? never
    : Cloned<T> extends T
      ? T
      : never
  : never;
