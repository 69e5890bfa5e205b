import { trace } from "@opentelemetry/api";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { background, ErrGroup, GoPool, go, gosched, limit, retry } from "gopark";
import { expect, test } from "vitest";
import { collect, range } from "../support/services.js";

new NodeTracerProvider().register();
const tracer = trace.getTracer("test");

const [pool, run] = [new GoPool(2), limit(2)];
const group = new ErrGroup(background(), { limit: 2 });

test.each([
  ["go", go],
  ["GoPool.run", (fn) => pool.run(fn)],
  ["GoPool.map", (fn) => collect(pool.map([1], fn))],
  ["ErrGroup.go", (fn) => group.go(fn).then(() => group.wait())],
  ["limit", run],
  ["retry", retry],
])("the active span survives %s", async (_, start) => {
  const names = range(50).map((id) => `request ${id}`);
  const seen = names.map(() => []);
  const requests = names.map((name, id) =>
    tracer.startActiveSpan(name, async (span) => {
      const record = () => seen[id].push(trace.getActiveSpan()?.name);
      await start(async () => {
        record();
        await gosched();
        record();
      });
      record();
      span.end();
    }),
  );
  await Promise.all(requests);
  expect(seen).toEqual(names.map((name) => [name, name, name]));
});
