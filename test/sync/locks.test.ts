import fc from "fast-check";
import { background, Cond, gosched, Mutex, Panic, RWMutex, Semaphore, withCancel } from "gopark";
import { describe, expect, test } from "vitest";
import { settle, track } from "../support/settle.js";

const states = async (...calls) => {
  await settle();
  return calls.map(({ state }) => state);
};

describe.each([
  ["Mutex", () => new Mutex(), "lock", "unlock", "tryLock", "withLock"],
  ["RWMutex for writing", () => new RWMutex(), "lock", "unlock", "tryLock", "withLock"],
  ["RWMutex for reading", () => new RWMutex(), "rLock", "rUnlock", "tryLock", "withRLock"],
  ["Semaphore", () => new Semaphore(1), "acquire", "release", "tryAcquire", "withPermit"],
])("%s", (_, create, take, release, isFree, scoped) => {
  test("a second release panics", async () => {
    const lock = create();
    await lock[take]();
    lock[release]();
    expect(() => lock[release]()).toThrow(Panic);
  });

  test.each(["disposed", "released by hand"])(
    "a guard that was %s does nothing while another holds",
    async (how) => {
      const lock = create();
      const used = await lock[take]();
      if (how === "disposed") used[Symbol.dispose]();
      else lock[release]();
      {
        using _ = await lock[take]();
        used[Symbol.dispose]();
        expect(lock[isFree]()).toBe(false);
      }
      expect(lock[isFree]()).toBe(true);
    },
  );

  test("the scoped form gives the result, and releases on failure", async () => {
    const lock = create();
    expect(await lock[scoped](async () => lock[isFree]())).toBe(false);
    await expect(lock[scoped](() => Promise.reject("why"))).rejects.toBe("why");
    expect(lock[isFree]()).toBe(true);
  });

  test("waiters are served in order", async () => {
    const lock = create();
    const order = [];
    await Promise.all(Array.from({ length: 100 }, (_, i) => lock[scoped](() => order.push(i))));
    expect(order).toEqual([...order.keys()]);
  });
});

test("a cancelled writer lets through the readers that only it held back", async () => {
  const lock = new RWMutex();
  const [ctx, cancel] = withCancel(background());
  await lock.rLock();
  const calls = [lock.lock(ctx), lock.rLock(), lock.rLock(ctx), lock.lock(), lock.rLock()].map(
    track,
  );
  cancel();
  expect(await states(...calls)).toEqual([
    "rejected",
    "resolved",
    "rejected",
    "pending",
    "pending",
  ]);
});

test("a cancelled heavy waiter lets lighter ones through, but none that is cancelled with it", async () => {
  const semaphore = new Semaphore(3);
  const [ctx, cancel] = withCancel(background());
  await semaphore.acquire(1);
  const calls = [[3, ctx], [1, withCancel(ctx)[0]], [2], [1]].map((args) =>
    track(semaphore.acquire(...args)),
  );
  expect(semaphore.tryAcquire()).toBe(false);
  cancel();
  expect(await states(...calls)).toEqual(["rejected", "rejected", "resolved", "pending"]);
});

test.each([Mutex, RWMutex])(
  "Cond.wait holds the %o again when cancelled, under the same guard",
  async (Lock) => {
    const lock = new Lock();
    const [ctx, cancel] = withCancel(background());
    const guard = await lock.lock();
    const waiting = track(new Cond(lock).wait(ctx));
    expect(lock.tryLock()).toBe(true);
    cancel();
    expect(await states(waiting)).toEqual(["pending"]);
    lock.unlock();
    expect([await states(waiting), lock.tryLock()]).toEqual([["rejected"], false]);
    guard[Symbol.dispose]();
    expect(lock.tryLock()).toBe(true);
  },
);

test("under any mix of holds and cancellations, exclusion holds and everything comes back", async () => {
  const request = fc.record({
    weight: fc.constantFrom(1, 1, 3),
    holdFor: fc.nat(3),
    cancelAfter: fc.nat(8),
  });
  const pause = async (turns) => {
    for (let i = 0; i < turns; i++) await gosched();
  };
  const excludes = async (useSemaphore, requests) => {
    const lock = useSemaphore ? new Semaphore(3) : new RWMutex();
    let [light, heavy] = [0, 0];
    const user = async ({ weight, holdFor, cancelAfter }) => {
      const [ctx, cancel] = withCancel(background());
      pause(cancelAfter).then(cancel);
      const taking = useSemaphore
        ? lock.acquire(weight, ctx)
        : weight === 1
          ? lock.rLock(ctx)
          : lock.lock(ctx);
      using guard = await taking.catch(() => undefined);
      if (guard === undefined) return;
      weight === 1 ? light++ : heavy++;
      expect(heavy === 0 ? !useSemaphore || light <= 3 : heavy + light === 1).toBe(true);
      await pause(holdFor);
      weight === 1 ? light-- : heavy--;
    };
    await Promise.all(requests.map(user));
    expect(useSemaphore ? lock.tryAcquire(3) : lock.tryLock()).toBe(true);
  };
  await fc.assert(
    fc.asyncProperty(fc.boolean(), fc.array(request, { maxLength: 20, size: "max" }), excludes),
    { seed: 7, numRuns: 500 },
  );
});
