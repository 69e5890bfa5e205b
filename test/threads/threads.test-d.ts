import { background, Chan, type Context, type RecvChan, type SendChan } from "gopark";
import { serve, Threads, transfer } from "gopark/threads";
import { expectTypeOf, test } from "vitest";

const tasks = serve({
  async hash(_ctx: Context, bytes: Uint8Array, _progress: SendChan<number>) {
    return `${bytes.length}`;
  },
  pad: (text: string, width?: number) => text.padEnd(width ?? 0).length,
  sum: (...numbers: number[]) => numbers.length,
  wantsSignal: (signal: AbortSignal) => signal.aborted,
});
const threads = new Threads<typeof tasks>(new URL("file:///work.js"));
const [ctx, signal, bytes] = [background(), AbortSignal.abort(), new Uint8Array()];

test("a call has the parameters and the result of its function", () => {
  const progress = new Chan<number>();
  expectTypeOf(threads.go("hash", ctx, transfer(bytes), progress)).toEqualTypeOf<Promise<string>>();
  expectTypeOf(threads.go("pad", "a")).toEqualTypeOf<Promise<number>>();
  threads.go("sum", 1, 2, 3);
  // @ts-expect-error not served
  threads.go("missing");
  // @ts-expect-error the wrong kind of channel
  threads.go("hash", ctx, bytes, new Chan<string>());
  // @ts-expect-error too few arguments
  threads.go("hash", ctx);
  // @ts-expect-error not a function
  serve({ size: 1 });
});

test("a signal will do for a Context, and either may follow the arguments", () => {
  threads.go("hash", signal, bytes, new Chan<number>());
  threads.go("pad", "a", 2, ctx);
  // @ts-expect-error it would arrive as the width
  threads.go("pad", "a", ctx);
  // @ts-expect-error it would arrive as one of the numbers
  threads.go("sum", 1, 2, ctx);
  // @ts-expect-error it would arrive as a Context
  threads.go("wantsSignal", signal);
});

test("without a type argument any call is allowed", () => {
  expectTypeOf(new Threads("work.js").go("any", 1, signal)).toEqualTypeOf<Promise<unknown>>();
});

class Point {
  x = 0;
  length() {
    return this.x;
  }
}
type Json = string | number | null | Json[] | { [key: string]: Json };
type Row = { id: number; at: Date; bytes: Buffer; tags?: string[]; pair: [1, Error]; any: unknown };

test("the types refuse, or show, what cloning loses", () => {
  const served = serve({
    make: () => ({ points: new Map([["a", new Point()]]) }),
    measure: (points: Point[]) => points.length,
    emit: (_points: SendChan<Point>) => {},
    open: (_url: URL) => {},
    link: () => new URL("file:///"),
    row: (row: Row) => row,
    json: (json: Json) => json,
  });
  const pool = new Threads<typeof served>("work.js");
  expectTypeOf(pool.go("make")).resolves.toEqualTypeOf<{ points: Map<string, { x: number }> }>();
  expectTypeOf(pool.go("link")).resolves.toBeNever();
  expectTypeOf(pool.go("row", {} as Row)).resolves.toExtend<Row>();
  expectTypeOf(pool.go("json", { a: [1] })).resolves.toExtend<Json>();
  // @ts-expect-error they would arrive without their method
  pool.go("measure", [new Point()]);
  // @ts-expect-error and so would what it sends
  pool.go("emit", new Chan<Point>());
  // @ts-expect-error it cannot cross
  pool.go("open", new URL("file:///"));
});

test("a stream has what its generator yields, and a map its function's item and result", () => {
  const served = serve({
    async *points(_ctx: Context, _count: number) {
      yield new Point();
    },
    width: async (text: string) => text.length,
    pair: (a: number, b: number) => a + b,
  });
  const pool = new Threads<typeof served>("work.js");
  const points = pool.stream("points", signal, 3);
  expectTypeOf(points).toEqualTypeOf<RecvChan<{ x: number }> & Disposable>();
  expectTypeOf(pool.map("width", ["a"], { ctx })).toEqualTypeOf<AsyncIterableIterator<number>>();
  expectTypeOf(new Threads("work.js").stream("any").recv()).resolves.toBeUnknown();
  new Threads("work.js").map("any", [1, "a"]);
  // @ts-expect-error the wrong kind of item
  pool.map("width", [1]);
  // @ts-expect-error it needs two arguments
  pool.map("pair", [1]);
});
