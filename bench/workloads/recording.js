/** What `gopark/debug` and `gopark/testing` cost: loaded and unused, and recording. */
import { checkSum, mapValues } from "../shapes.js";

/** Each gives the function that the work runs in. */
const modes = {
  "not loaded": async () => (work) => work(),
  async "loaded, unused"() {
    await Promise.all([import("gopark/debug"), import("gopark/testing")]);
    return (work) => work();
  },
  async recording() {
    (await import("gopark/debug")).enable();
    return (work) => work();
  },
  async tracing() {
    const { trace } = await import("gopark/debug");
    return (work) => trace(work).then(() => {});
  },
};

const inEachMode = (name, work) => ({
  name: `${name}, under debugging`,
  operations: 100_000,
  runs: 3,
  contenders: mapValues(modes, (enter) => async (count) => {
    const [gopark, within] = [await import("gopark"), await enter()];
    return () => within(() => work(gopark, count));
  }),
});

export default [
  inEachMode("unbuffered message", async ({ Chan, go }, count) => {
    const ch = new Chan();
    go(async () => {
      for (let i = 0; i < count; i++) await ch.send(i);
    });
    let sum = 0;
    for (let i = 0; i < count; i++) sum += await ch.recv();
    checkSum(sum, count);
  }),
  inEachMode("spawn and wait", async ({ go }, count) => {
    let sum = 0;
    for (let i = 0; i < count; i++) sum += await go(() => i);
    checkSum(sum, count);
  }),
];
