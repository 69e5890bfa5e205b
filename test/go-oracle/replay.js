// Plain JavaScript, so that every runtime and the browser can load it.
import FakeTimers from "@sinonjs/fake-timers";
import * as gopark from "gopark";
import { settle } from "../support/settle.js";

/** Plays a recorded scenario on a fake clock, and returns what finished at each step. */
export async function replay(steps) {
  const clock = FakeTimers.install({ now: 0, toFake: ["setTimeout", "clearTimeout", "Date"] });
  const operations = operationsOn(clock);
  const log = [];
  try {
    for (const [index, step] of steps.entries()) {
      log.push({});
      const [name, ...words] = step.do;
      const finished = (async () => operations[name](...words))()
        .then((outcome) => String(outcome ?? "ok"), describe)
        .then((outcome) => {
          log.at(-1)[index] = outcome;
        });
      if (name === "advance") await finished;
      await settle();
    }
  } finally {
    clock.uninstall();
  }
  return log;
}

function describe(error) {
  if (error === undefined) return "none";
  if (error instanceof gopark.CanceledError) return "canceled";
  if (error instanceof gopark.DeadlineExceededError) return "deadline";
  return error instanceof gopark.Panic ? `panic: ${error.message}` : error.message;
}

const received = (value, ok) => (ok ? `value ${value}` : "closed");
const quietly = async (promise) => void (await promise);

function operationsOn(clock) {
  const { Chan, Cond, ContextKey, Mutex, RWMutex, Ticker, Timer, WaitGroup } = gopark;
  const named = { root: gopark.background(), nil: Chan.nil() };
  const cancels = {};
  const keys = { k1: new ContextKey("k1"), k2: new ContextKey("k2") };
  const [mutex, rw, group, condMutex] = [new Mutex(), new RWMutex(), new WaitGroup(), new Mutex()];
  const cond = new Cond(condMutex);
  const define = (name, thing) => {
    named[name] = thing;
  };
  const derive = (name, [ctx, cancel]) => {
    named[name] = ctx;
    cancels[name] = cancel;
  };

  async function select(...words) {
    const options = {};
    const cases = [];
    for (const [kind, name, value] of words) {
      if (kind === "default") options.default = true;
      else if (kind === "timeout") options.timeout = name;
      else cases.push(kind === "send" ? named[name].sendCase(value) : named[name]);
    }
    const result = await gopark.select(cases, options);
    if (typeof result.case === "string") return result.case;
    const outcomes = {
      recv: () => received(result.value, result.ok),
      send: () => "ok",
      done: () => describe(result.value),
    };
    return `case ${result.case} ${outcomes[words[result.case][0]]()}`;
  }

  async function advance(ms) {
    let arrived = false;
    clock.setTimeout(() => {
      arrived = true;
    }, ms);
    while (!arrived) {
      clock.next();
      await settle();
    }
  }

  return {
    chan: (name, capacity) => define(name, new Chan(capacity)),
    send: (name, value, ctx) => named[name].send(value, named[ctx]),
    recv: async (name, ctx) => received(...(await named[name].recvOk(named[ctx]))),
    trySend: (name, value) => named[name].trySend(value),
    tryRecv(name) {
      const result = named[name].tryRecv();
      return result ? received(...result) : "empty";
    },
    len: (name) => named[name].len,
    close: (name) => named[name].close(),
    select,

    withCancel: (name, parent) => derive(name, gopark.withCancel(named[parent])),
    withTimeout: (name, parent, ms) => derive(name, gopark.withTimeout(named[parent], ms)),
    withValue: (name, parent, key, value) =>
      define(name, gopark.withValue(named[parent], keys[key], value)),
    withoutCancel: (name, parent) => define(name, gopark.withoutCancel(named[parent])),
    cancel: (name, cause) => cancels[name](cause && new Error(cause)),
    err: (name) => describe(named[name].err()),
    cause: (name) => describe(named[name].cause()),
    value: (name, key) => named[name].value(keys[key]) ?? "none",
    deadline: (name) => named[name].deadline()?.getTime() ?? "none",
    afterFunc: (name) => new Promise((resolve) => gopark.afterFunc(named[name], resolve)),

    advance,
    sleep: (ms) => gopark.sleep(ms),
    timer: (name, ms) => define(name, new Timer(ms)),
    ticker: (name, ms) => define(name, new Ticker(ms)),
    stop: (name) => named[name].stop(),
    reset: (name, ms) => named[name].reset(ms),
    tick: (name) => named[name].chan.recv().then(() => Date.now()),
    tryTick: (name) => named[name].chan.tryRecv() !== undefined,

    "mutex.lock": () => quietly(mutex.lock()),
    "mutex.tryLock": () => mutex.tryLock(),
    "mutex.unlock": () => mutex.unlock(),
    "rw.lock": () => quietly(rw.lock()),
    "rw.tryLock": () => rw.tryLock(),
    "rw.unlock": () => rw.unlock(),
    "rw.rLock": () => quietly(rw.rLock()),
    "rw.tryRLock": () => rw.tryRLock(),
    "rw.rUnlock": () => rw.rUnlock(),
    "group.add": () => group.add(),
    "group.done": () => group.done(),
    "group.wait": () => group.wait(),
    "cond.wait": () => condMutex.withLock(() => cond.wait()),
    "cond.signal": () => cond.signal(),
    "cond.broadcast": () => cond.broadcast(),
  };
}
