/** What must work in every test environment. `gopark` is the build, as a user's tests load it. */
const assert = require("node:assert/strict");

module.exports = (
  test,
  fakes,
  { background, Chan, GoPool, go, sleep, stats, withCancel, withTimeout },
) => {
  async function passUntilPreempted() {
    const ch = new Chan();
    const { preemptions } = stats();
    const sending = go(async () => {
      while (stats().preemptions < preemptions + 2) await ch.send(1);
      ch.close();
    });
    for await (const value of ch) assert.equal(value, 1);
    await sending;
  }

  test("the environment has a DOM", () => assert.equal(typeof document.createElement, "function"));

  test("goroutines go on after a slice", passUntilPreempted);

  test("and under fake timers", async () => {
    fakes.useFakeTimers();
    await passUntilPreempted().finally(() => fakes.useRealTimers());
  });

  test("a context has a signal", () => {
    const [ctx, cancel] = withCancel(background());
    const { signal } = ctx;
    cancel();
    assert.equal(signal.reason, ctx.err());
  });

  test("the environment's signal ends a wait", async () => {
    const controller = new AbortController();
    const sleeping = new GoPool(1).run((ctx) => sleep(6e5, ctx), controller.signal);
    await sleep(1);
    controller.abort();
    await assert.rejects(sleeping, { name: "AbortError" });
  });

  test("a deadline ends a wait", () =>
    assert.rejects(sleep(6e5, withTimeout(background(), 1)[0]), { name: "TimeoutError" }));
};
