import { createRequire } from "node:module";
import { Chan, DeadlineExceededError, isCancellation } from "gopark";
import { describe, expect, test } from "vitest";
import { errorOf, Gate, startPool, until, warmPool } from "./support.js";

/** Each way in which a value crosses, there and back. */
const routes = {
  "an argument and a result": (pool, value) => pool.go("echo", value),
  "a nested argument": async (pool, value) =>
    (await pool.run((_, map) => new Set(map.values()), new Map([[1, [value]]]))).keys().next()
      .value[0],
  "an error's field": async (pool, value) => {
    const error = Object.assign(new Error("outer"), { detail: { value } });
    return (await errorOf(pool.run((_, error) => Promise.reject(error), error))).detail.value;
  },
  ...Object.fromEntries(
    Object.entries({
      "recv and send": async (_, a, b) => b.send(await a.recv()),
      "recvMany and sendAll": async (_, a, b) => b.sendAll(await a.recvMany(9)),
      "tryRecv and trySend": (_, a, b) => b.trySend(a.tryRecv()[0]),
      select: async ({ select }, a, b) => select([b.sendCase((await select([a, a])).value)]),
    }).map(([name, relay]) => [
      name,
      async (pool, value) => {
        const [a, b] = [new Chan(1), new Chan(1)];
        a.trySend(value);
        await pool.run(relay, a, b);
        return b.recv();
      },
    ]),
  ),
};

test.each(Object.entries(routes))(
  "%s keeps Buffers and errors, and reads once",
  async (_, cross) => {
    const pool = startPool({ procs: 1 });
    expect((await cross(pool, Buffer.from("hi"))).toString("hex")).toBe("6869");

    const cause = new DeadlineExceededError();
    const error = Object.assign(new Error("gone", { cause }), { name: "Gone", code: "ENOENT" });
    const timeout = new DOMException("late", "TimeoutError");
    const got = await cross(pool, { error, again: error, timeout, bytes: [Buffer.from("hi")] });
    expect(got.error).toMatchObject({ name: "Gone", code: "ENOENT", stack: error.stack });
    expect(got.error.cause).toBeInstanceOf(DeadlineExceededError);
    expect([got.again === got.error, isCancellation(got.timeout)]).toEqual([true, true]);
    expect(got.bytes).toStrictEqual([Buffer.from("hi")]);

    let reads = 0;
    const counted = (key) =>
      Object.defineProperty({}, key, { get: () => ++reads, enumerable: true });
    expect(await cross(pool, counted("aborted"))).toEqual({ aborted: 1 });
    expect(await cross(pool, [counted("id")])).toEqual([{ id: 2 }]);
    expect(reads).toBe(2);
  },
);

test("a getter in a worker runs once", async () => {
  const ch = new Chan(1);
  const make = async (_, ch) => {
    let reads = 0;
    const row = {
      get id() {
        return ++reads;
      },
    };
    await ch.send(row);
    return row;
  };
  expect([await startPool({ procs: 1 }).run(make, ch), await ch.recv()]).toEqual([
    { id: 2 },
    { id: 1 },
  ]);
});

test("odd shapes arrive as structuredClone gives them", async () => {
  const pool = startPool({ procs: 1 });
  const holey = Object.assign([1], { 2: { a: 3 }, name: [4] });
  const memory = new ArrayBuffer(8);
  const views = [new Uint8Array(memory, 2), new DataView(memory, 4), memory];
  const odd = [
    holey,
    Object(1),
    Object.create(null),
    new (class Row {
      id = 1;
    })(),
    new Float64Array([1]),
    views,
  ];
  const got = await pool.go("echo", odd);
  expect(got).toStrictEqual(structuredClone(odd));
  expect(new Set(got.at(-1).map((view) => view.buffer ?? view)).size).toBe(1);
  expect(await (await pool.go("echo", new Blob(["text"]))).text()).toBe("text");
});

test("a view takes only its own bytes along", async () => {
  const sizes = (_, ...views) => views.map((view) => view.buffer.byteLength);
  const views = [Buffer.from("ab"), Buffer.from("cde"), new Uint16Array(1000).subarray(1, 3)];
  expect(await startPool({ procs: 1 }).run(sizes, ...views)).toEqual([2, 3, 4]);
});

test.each([
  ["rows", () => Array.from({ length: 100_000 }, (_, id) => ({ id }))],
  ["bytes", () => new Uint8Array(50e6)],
])("a large argument of %s is recalled a bounded number of times", async (_, make) => {
  const [pool, value] = [await warmPool({ procs: 2 }), make()];
  expect(await pool.go("size", value)).toBe(value.length);
  expect(pool.stats().steals).toBeLessThanOrEqual(4);
});

describe("from a second copy of gopark", () => {
  const other = createRequire(import.meta.url)("../../dist/cjs/index.js");

  test("a context brings its deadline, its end and its cause", async () => {
    const [ctx, cancel] = other.withTimeout(other.background(), 1e6);
    const [pool, gate] = [startPool({ procs: 1 }), new Gate()];
    expect(await pool.run((_, ctx) => ctx.deadline(), ctx)).toEqual(ctx.deadline());
    const wait = (_, gate, ctx) => {
      for (gate.store(1); !ctx.err(); );
      gate.store(ctx.cause());
    };
    const call = errorOf(pool.run(wait, gate, ctx));
    await gate.reached();
    cancel(42);
    expect(await call).toBe(ctx.err());
    await until(() => gate.load() === 42);
  });

  test("a channel says so", async () => {
    await expect(startPool().go("echo", new other.Chan())).rejects.toThrow(/two copies/);
  });
});
