import type { Ctx } from "../runtime/cancellation.js";
import type { RecvChan, SendCase } from "./types.js";

/** A channel to receive from, a send, a context to wait for, or a blank that is never ready. */
export type SelectCase = RecvChan<unknown> | SendCase | Ctx | null | undefined | false;

/** Cases by name or by index. The names `default` and `timeout` are taken. */
export type SelectCases<C> = C extends readonly unknown[]
  ? readonly SelectCase[]
  : { readonly [K in keyof C]: K extends "default" | "timeout" | symbol ? never : SelectCase };

/** Options for `select`. `default` and `timeout` exclude each other. */
export interface SelectOptions<D extends boolean | undefined, T extends number | undefined> {
  /** Gives `case: "default"` instead of blocking. */
  default?: D;
  /** Gives `case: "timeout"` after this many milliseconds. */
  timeout?: T & ([D] extends [true] ? undefined : unknown);
  /** Rejects the call when it ends. To handle that as an outcome, make the context a case. */
  ctx?: Ctx | undefined;
}

/** One way in which `select` can end. */
export interface Selected<K, V, Ok extends boolean> {
  /** The name or index of the case that took effect. */
  case: K;
  /** The value received, or the error of a context. */
  value: V;
  /** True when a value moved. */
  ok: Ok;
}

/** The ways in which the case `C`, under the key `K`, can end a `select`. */
export type CaseResult<K, C> = C extends SendCase
  ? Selected<K, undefined, true>
  : C extends RecvChan<infer V>
    ? ([V] extends [never] ? never : Selected<K, V, true>) | Selected<K, undefined, false>
    : C extends Ctx
      ? Selected<K, Error, false>
      : never;

/** The result of `select`: a union that narrows on `case` and on `ok`. */
export type SelectResult<C, D = undefined, T = undefined> =
  | (C extends readonly unknown[]
      ? {
          [K in keyof C]: CaseResult<K extends `${infer N extends number}` ? N : number, C[K]>;
        }[number]
      : { [K in keyof C]-?: CaseResult<K extends number ? `${K}` : K, C[K]> }[keyof C])
  | (D extends true ? Selected<"default", undefined, false> : never)
  | (T extends number ? Selected<"timeout", undefined, false> : never);
