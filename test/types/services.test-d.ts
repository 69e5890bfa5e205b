import {
  background,
  batches,
  Chan,
  type Context,
  ErrGroup,
  limit,
  merge,
  type RecvChan,
  retry,
  SingleFlight,
} from "gopark";
import { main } from "gopark/node";
import type { LimitFunction } from "p-limit";
import { expectTypeOf, test } from "vitest";

test("channel helpers keep the type of their values", () => {
  expectTypeOf(Chan.from([1])).toEqualTypeOf<RecvChan<number> & Disposable>();
  expectTypeOf(Chan.from(Promise.resolve("a"))).toEqualTypeOf<RecvChan<string> & Disposable>();
  expectTypeOf(Chan.from(Promise.resolve([1]))).toEqualTypeOf<RecvChan<number[]> & Disposable>();
  expectTypeOf(merge([new Chan<number>(), Chan.from(["a"])])).toEqualTypeOf<
    RecvChan<number | string> & Disposable
  >();
  expectTypeOf(batches(new Chan<number>(), { size: 1, linger: 1 })).toEqualTypeOf<
    AsyncIterableIterator<number[]>
  >();
});

test("tasks keep the type of their results", () => {
  expectTypeOf(limit(1)).toEqualTypeOf<LimitFunction>();
  expectTypeOf(retry(async (_, attempt) => attempt)).toEqualTypeOf<Promise<number>>();
  expectTypeOf(main(async (ctx) => ctx)).toEqualTypeOf<Promise<Context>>();
  expectTypeOf(new SingleFlight().do("key", async () => [1])).toEqualTypeOf<Promise<number[]>>();
  // @ts-expect-error a flight of numbers cannot give a string
  new SingleFlight<string, number>().do("key", async () => "a");
  // @ts-expect-error a task is a function, not its promise
  new ErrGroup(background()).go(Promise.resolve());
});
