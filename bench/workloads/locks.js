import { equal } from "node:assert/strict";
import { together } from "../shapes.js";

/** `load` gives a lock as `acquire` and `release`. */
const contending = (permits, load) => async (count) => {
  const { acquire, release } = await load(permits);
  return async () => {
    let [holders, peak] = [0, 0];
    await together(100, async () => {
      for (let i = 0; i < count / 100; i++) {
        await acquire();
        peak = Math.max(peak, ++holders);
        await null;
        holders--;
        release();
      }
    });
    equal(peak <= permits, true);
  };
};

async function asyncSema(permits) {
  const sema = new (await import("async-sema")).Sema(permits);
  return { acquire: () => sema.acquire(), release: () => sema.release() };
}

const contended = (name, permits, gopark, asyncMutex) => ({
  name,
  operations: 300_000,
  contenders: {
    gopark: contending(permits, gopark),
    "async-sema": contending(permits, asyncSema),
    "async-mutex": contending(permits, asyncMutex),
  },
});

const withAsyncMutex = (type) => async (permits) => {
  const lock = new (await import("async-mutex"))[type](permits > 1 ? permits : undefined);
  return { acquire: () => lock.acquire(), release: () => lock.release() };
};

/** 100 callers at a time, spread over `keys` keys. `load` gives `withLock(key, fn)`. */
const keyed = (keys, load) => async (count) => {
  const withLock = await load();
  return async () => {
    const busy = new Set();
    await together(100, async (caller) => {
      for (let i = caller; i < count; i += 100) {
        const key = `key ${i % keys}`;
        await withLock(key, async () => {
          equal(busy.has(key), false);
          busy.add(key);
          await null;
          busy.delete(key);
        });
      }
    });
  };
};

const keyedWorkload = (keys) => ({
  name: `KeyedMutex, 100 callers on ${keys.toLocaleString("en")} keys`,
  operations: 200_000,
  contenders: {
    gopark: keyed(keys, async () => {
      const locks = new (await import("gopark")).KeyedMutex();
      return (key, fn) => locks.withLock(key, fn);
    }),
    "async-lock": keyed(keys, async () => {
      const locks = new (await import("async-lock")).default();
      return (key, fn) => locks.acquire(key, fn);
    }),
  },
  targets: [{ peers: ["async-lock"], times: 1 }],
});

export default [
  contended(
    "Mutex, 100 contending",
    1,
    async () => {
      const mutex = new (await import("gopark")).Mutex();
      return { acquire: () => mutex.lock(), release: () => mutex.unlock() };
    },
    withAsyncMutex("Mutex"),
  ),
  contended(
    "Semaphore of 8, 100 contending",
    8,
    async (permits) => {
      const semaphore = new (await import("gopark")).Semaphore(permits);
      return { acquire: () => semaphore.acquire(), release: () => semaphore.release() };
    },
    withAsyncMutex("Semaphore"),
  ),
  ...[10, 100_000].map(keyedWorkload),
];
