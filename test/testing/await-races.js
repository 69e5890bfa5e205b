/**
 * Races as they occur in Node services, with no call of gopark's in them. `race(fixed, mock)` gets
 * the repaired twin if `fixed`, and makes its fake services with `mock`.
 */
import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { Mutex } from "async-mutex";

/** Ways in which tests stand in for a slow service. */
export const mocks = {
  "an async function":
    (fn = () => {}) =>
    async (...args) =>
      fn(...args),
  "an equal timeout":
    (fn = () => {}) =>
    (...args) =>
      new Promise((resolve) => setTimeout(resolve, 10)).then(() => fn(...args)),
};

/** Runs tasks one at a time if `fixed`, and otherwise as they come. */
function guard(fixed) {
  const mutex = new Mutex();
  return (task) => (fixed ? mutex.runExclusive(task) : task());
}

export const races = {
  async "a double spend"(fixed, mock) {
    let balance = 100;
    const [read, debit, authorize] = [mock(() => balance), mock((n) => (balance -= n)), mock()];
    const exclusive = guard(fixed);
    async function withdraw(checks) {
      for (let i = 0; i < checks; i++) await authorize();
      await exclusive(async () => (await read()) >= 100 && (await debit(100)));
    }
    await Promise.all([withdraw(0), withdraw(1)]);
    assert.equal(balance, 0);
  },

  async "a stale response"(fixed, mock) {
    const search = mock((query) => `results for ${query}`);
    let [shown, latest] = [];
    async function type(query) {
      latest = query;
      const results = await search(query);
      if (!fixed || latest === query) shown = results;
    }
    await Promise.all([type("a"), type("ab")]);
    assert.equal(shown, "results for ab");
  },

  async "a stale cache fill"(fixed, mock) {
    let [row, cached, version] = ["old", undefined, 0];
    const [load, save] = [mock(() => row), mock((value) => (row = value))];
    async function get() {
      const seen = version;
      const value = await load();
      await Promise.resolve();
      if (!fixed || seen === version) cached = value;
    }
    async function update() {
      await save("new");
      version++;
      cached = undefined;
    }
    await Promise.all([get(), update()]);
    assert.notEqual(cached, "old");
  },

  async "a token refreshed twice"(fixed, mock) {
    let [token, refreshing, refreshes] = [undefined, undefined, 0];
    const [refresh, prepare] = [mock(() => ++refreshes), mock()];
    async function call(late) {
      if (late) await prepare();
      if (token !== undefined) return;
      if (!fixed || refreshing === undefined) refreshing = refresh();
      token = await refreshing;
    }
    await Promise.all([call(false), call(true)]);
    assert.equal(refreshes, 1);
  },

  async "a write after close"(fixed, mock) {
    let open = true;
    const [encode, flush] = [mock(), mock()];
    async function write() {
      if (!open) return;
      await encode();
      if (fixed && !open) return;
      assert.ok(open, "wrote to a closed file");
    }
    async function close() {
      await flush();
      open = false;
    }
    await Promise.all([write(), close()]);
  },

  async "a user registered twice"(fixed, mock) {
    const users = [];
    const [exists, hash] = [mock((name) => users.includes(name)), mock()];
    async function register(name) {
      await hash();
      if (await exists(name)) return;
      if (!(fixed && users.includes(name))) users.push(name);
    }
    await Promise.all([register("ann"), register("ann")]);
    assert.deepEqual(users, ["ann"]);
  },

  async "a lost increment"(fixed, mock) {
    let views = 0;
    const [get, set, route] = [mock(() => views), mock((n) => (views = n)), mock()];
    const exclusive = guard(fixed);
    async function count(late) {
      if (late) await route();
      await exclusive(async () => set((await get()) + 1));
    }
    await Promise.all([count(false), count(true)]);
    assert.equal(views, 2);
  },

  async "results pushed in the order of completion"(fixed, mock) {
    const fetchPage = mock((page) => page);
    const pushed = [];
    const returned = await Promise.all(
      [1, 2, 3].map(async (page) => {
        const body = await fetchPage(page);
        pushed.push(body);
        return body;
      }),
    );
    assert.deepEqual(fixed ? returned : pushed, [1, 2, 3]);
  },

  async "a missing await on start-up"(fixed, mock) {
    let config;
    const [load, listen] = [mock(() => ({ port: 80 })), mock()];
    const loading = (async () => {
      config = await load();
    })();
    await listen();
    if (fixed) await loading;
    assert.ok(config);
  },

  async "an event missed before its listener is added"(fixed, mock) {
    const events = new EventTarget();
    const [connect, work] = [mock(), mock()];
    let heard = false;
    const listen = () => events.addEventListener("done", () => (heard = true));
    async function subscribe() {
      if (fixed) listen();
      await connect();
      if (!fixed) listen();
    }
    async function job() {
      await work();
      events.dispatchEvent(new Event("done"));
    }
    await Promise.all([subscribe(), job()]);
    assert.ok(heard);
  },

  async "a request's user kept in a shared variable"(fixed, mock) {
    let current;
    const [authenticate, query] = [mock((user) => user), mock()];
    async function handle(name) {
      const user = await authenticate(name);
      current = user;
      await query();
      assert.equal(fixed ? user : current, name);
    }
    await Promise.all([handle("ann"), query().then(() => handle("bob"))]);
  },

  async "a pool that opens one connection too many"(fixed, mock) {
    let size = 0;
    const [connect, parse] = [mock(), mock()];
    async function acquire() {
      if (size >= 1) return;
      if (fixed) size++;
      await connect();
      if (!fixed) size++;
    }
    async function later() {
      await parse();
      await acquire();
    }
    await Promise.all([acquire(), later()]);
    assert.equal(size, 1);
  },

  async "items dropped by a flush"(fixed, mock) {
    let buffer = ["a"];
    const stored = [];
    const [store, receive] = [mock((items) => stored.push(...items)), mock(() => "b")];
    async function flush() {
      await store(fixed ? buffer.splice(0) : [...buffer]);
      if (!fixed) buffer = [];
    }
    async function add() {
      const item = await receive();
      buffer.push(item);
    }
    await Promise.all([flush(), add()]);
    assert.equal(stored.length + buffer.length, 2);
  },

  async "a poll that restarts after stop"(fixed, mock) {
    let [timer, stopped] = [undefined, false];
    const [poll, drain] = [mock(), mock()];
    async function tick() {
      await poll();
      if (!(fixed && stopped)) timer = setTimeout(() => assert.fail("polled after stop"), 1000);
    }
    async function stop() {
      await drain();
      stopped = true;
      clearTimeout(timer);
    }
    await Promise.all([tick(), stop()]);
    await delay(2000);
  },
};
