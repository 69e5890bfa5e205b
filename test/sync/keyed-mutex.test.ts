import { background, go, gosched, KeyedMutex, Semaphore, withCancel } from "gopark";
import { disable, dump, enable } from "gopark/debug";
import { expect, onTestFinished, test } from "vitest";
import { bytesKeptPerRound } from "../support/memory.js";
import { expectNoLeaks, range } from "../support/services.js";
import { settle } from "../support/settle.js";

expectNoLeaks();

test("calls for one key take turns in order, and a held key holds up no other", async () => {
  const locks = new KeyedMutex();
  const log = [];
  locks.tryLock(NaN);
  const work = (key, id) =>
    locks.withLock(key, async () => {
      log.push(id);
      await gosched();
      log.push(id);
    });
  const held = Promise.all(range(3).map((id) => work(NaN, id)));
  await work("free", "other");
  expect(locks.tryLock(NaN)).toBe(false);
  locks.unlock(NaN);
  await held;
  expect(log).toEqual(["other", "other", 0, 0, 1, 1, 2, 2]);
});

test("a spent guard does not release a later hold of its key", async () => {
  const locks = new KeyedMutex();
  const guard = await locks.lock("key");
  locks.unlock("key");
  locks.tryLock("key");
  guard[Symbol.dispose]();
  expect(locks.tryLock("key")).toBe(false);
});

test("a key leaves nothing behind, however its calls end", async () => {
  const locks = new KeyedMutex();
  const ended = AbortSignal.abort();
  const kept = await bytesKeptPerRound(10_000, () => {
    const [key, [ctx, cancel]] = [{}, withCancel(background())];
    const calls = [
      locks.withLock(key, () => Promise.reject(1)),
      locks.lock(key, ctx),
      locks.lock({}, ended),
    ];
    cancel();
    return Promise.allSettled(calls);
  });
  expect(kept).toBeLessThan(32);
});

test("a dump names the call, and who holds the key", async () => {
  enable();
  onTestFinished(disable);
  const locks = new KeyedMutex();
  await go(function holder() {
    locks.tryLock("key");
  });
  const waiting = go(() => locks.lock("key"));
  await settle();
  expect(dump()).toMatch(/KeyedMutex\.lock.*held by .*holder/s);
  locks.unlock("key");
  await waiting;
});

test("a semaphore takes a ctx in place of a weight", async () => {
  const [semaphore, [ctx, cancel]] = [new Semaphore(1), withCancel(background())];
  using _ = await semaphore.acquire(ctx);
  const waiting = semaphore.acquire(ctx.signal);
  cancel();
  await expect(waiting).rejects.toBe(ctx.err());
});
