import {
  background,
  batches,
  Chan,
  ErrGroup,
  limit,
  merge,
  Panic,
  RateLimiter,
  retry,
  SingleFlight,
} from "gopark";
import { main, requestContext } from "gopark/node";
import { vi } from "vitest";
import { gate } from "../support/services.js";
import type { BlockingCall, CallsBack, Misuse } from "./rows.js";

const nothing = () => {};

const untilOpened = (name, setUp, crowd?): BlockingCall => ({
  name,
  crowd,
  make() {
    const opened = gate();
    return { call: setUp(() => opened), unblock: opened.open, dispose: opened.open };
  },
});

/** A limiter is built with its context, so each call gets one, with its only slot taken. */
const behindLimit = (name, call) =>
  untilOpened(
    name,
    (block) => async (ctx) => {
      const run = limit(1, ctx);
      run(block);
      return call(run);
    },
    10_000,
  );

const untilClosed = (name, derive): BlockingCall => ({
  name,
  crowd: 10_000,
  make() {
    const input = new Chan();
    let open = true;
    const close = () => {
      if (open) input.close();
      open = false;
    };
    return { call: async (ctx) => derive(input, ctx).recv(), unblock: close, dispose: close };
  },
});

export const blocking: BlockingCall[] = [
  untilOpened("ErrGroup.wait", (block) => {
    const group = new ErrGroup(background());
    group.go(block);
    return (ctx) => group.wait(ctx);
  }),
  untilOpened("SingleFlight.do", (block) => {
    const flights = new SingleFlight();
    return (ctx) => flights.do("key", block, ctx);
  }),
  behindLimit("limit", (run) => run(nothing)),
  behindLimit("limit.map", (run) => run.map([1], nothing)),
  untilClosed("Chan.from", (input, ctx) => Chan.from(input, { ctx })),
  untilClosed("merge", (input, ctx) => merge([input], ctx)),
  {
    name: "batches",
    crowd: 10_000,
    make() {
      const ch = new Chan(Infinity);
      return {
        call: async (ctx) => batches(ch, { size: 1, linger: 10, ctx }).next(),
        unblock: () => ch.trySend(1),
        unused: () => ch.len > 0,
      };
    },
  },
  {
    name: "RateLimiter.take",
    make() {
      const limiter = new RateLimiter(100);
      limiter.tryTake();
      return {
        call: (ctx) => limiter.take(1, ctx),
        unblock: () => vi.advanceTimersByTime(10),
        unused: () => limiter.tryTake(),
      };
    },
  },
  {
    name: "retry",
    crowd: 1000,
    make() {
      const up = new Chan(Infinity);
      return {
        call: (ctx) => retry((given) => up.recv(given), { ctx }),
        unblock: () => up.trySend(1),
        unused: () => up.len > 0,
      };
    },
  },
];

export const callsBack: CallsBack[] = [
  {
    name: "ErrGroup.go",
    contextArgument: 0,
    make() {
      let group: ErrGroup;
      return (fn, ctx) => {
        group ??= new ErrGroup(ctx ?? background(), { limit: 2 });
        group.go(fn);
        return group.wait();
      };
    },
  },
  { name: "limit", make: () => limit(2) },
  {
    name: "limit.map",
    make() {
      const run = limit(2);
      return (fn) => run.map([1, 2], fn);
    },
  },
  {
    name: "SingleFlight.do",
    contextArgument: 0,
    make() {
      const flights = new SingleFlight();
      return (fn, ctx) => flights.do(fn, fn, ctx);
    },
  },
  {
    name: "retry's second attempt",
    contextArgument: 0,
    make: () => (fn, ctx) =>
      retry((given, attempt) => (attempt ? fn(given) : Promise.reject(1)), { ctx, baseMs: 1 }),
  },
  {
    name: "the source of Chan.from",
    make: () => (fn) =>
      Chan.from({
        [Symbol.asyncIterator]: () => ({ next: () => fn().then(() => ({ done: true })) }),
      }).recv(),
  },
];

async function finishedGroup() {
  const group = new ErrGroup(background());
  await group.wait();
  return group;
}

const ch = new Chan();

export const misuses: Misuse[] = [
  [() => new ErrGroup(), "throws", TypeError, /^parent must be a Context .* got undefined/],
  [() => new ErrGroup(background(), { limit: 0 }), "throws", RangeError, /^limit .* got 0/],
  [() => new ErrGroup(background(), 4), "throws", TypeError, /^options .* got 4/],
  [() => new ErrGroup(background(), { limt: 4 }), "throws", TypeError, /"limt"/],
  [() => new ErrGroup(background()).go(Promise.resolve()), "throws", TypeError, /^fn .* a promise/],
  [() => new ErrGroup(background()).tryGo(), "throws", TypeError, /^fn /],
  [async () => void (await finishedGroup()).go(nothing), "rejects", Panic, /after wait/],
  [async () => (await finishedGroup()).tryGo(nothing), "rejects", Panic, /after wait/],
  [() => limit(0), "throws", RangeError, /^concurrency .* got 0/],
  [() => limit("2"), "throws", TypeError, /^concurrency .* got "2"/],
  [() => limit(null), "throws", TypeError, /^concurrency .* got null/],
  [() => limit({ concurrency: 1.5 }), "throws", RangeError, /^concurrency .* got 1.5/],
  [() => limit({ concurrency: 1, rejectOnClear: 1 }), "throws", TypeError, /^rejectOnClear /],
  [() => Object.assign(limit(1), { concurrency: -1 }), "throws", RangeError, /^concurrency /],
  [() => limit(1)(Promise.resolve()), "rejects", TypeError, /^fn .* a promise/],
  [() => limit(1).map(ch, nothing), "rejects", TypeError, /^items must be an iterable/],
  [() => limit(1).map([]), "rejects", TypeError, /^fn /],
  [() => retry(), "rejects", TypeError, /^fn /],
  [() => retry(nothing, background()), "rejects", TypeError, /^options /],
  [() => retry(nothing, { retries: 3 }), "rejects", TypeError, /"retries"/],
  [() => retry(nothing, { maxAttempts: 0 }), "rejects", RangeError, /^maxAttempts .* got 0/],
  [() => retry(nothing, { baseMs: -1 }), "rejects", RangeError, /^baseMs .* got -1/],
  [() => retry(nothing, { maxDelayMs: NaN }), "rejects", RangeError, /^maxDelayMs .* got NaN/],
  [() => retry(nothing, { onError: true }), "rejects", TypeError, /^onError .* got true/],
  [() => new SingleFlight().do(nothing), "rejects", TypeError, /^fn .* got undefined/],
  [() => new RateLimiter(0), "throws", RangeError, /^perSecond .* got 0/],
  [() => new RateLimiter(NaN), "throws", RangeError, /^perSecond .* got NaN/],
  [() => new RateLimiter(1, 0.5), "throws", RangeError, /^burst .* got 0.5/],
  [() => Chan.from(5), "throws", TypeError, /^source must be .* got 5/],
  [() => Chan.from(async function* () {}), "throws", TypeError, /^source .* got a function/],
  [() => Chan.from([], { capacity: -1 }), "throws", RangeError, /^capacity .* got -1/],
  [() => Chan.from([], background()), "throws", TypeError, /^options /],
  [() => Chan.from([Promise.resolve()]).recv(), "rejects", TypeError, /must not be a promise/],
  [() => merge(ch, ch), "throws", TypeError, /^channels must be an iterable of channels/],
  [() => merge([ch, [1]]), "throws", TypeError, /^channels\[1\] must be a channel, got an array/],
  [() => merge([Chan.nil()]).recv(), "rejects", Panic, /^receive from nil channel/],
  [() => batches([], { size: 1, linger: 1 }), "throws", TypeError, /^channel .* got an array/],
  [() => batches(ch), "throws", TypeError, /^options .* got undefined/],
  [() => batches(ch, { size: 0, linger: 1 }), "throws", RangeError, /^size .* got 0/],
  [() => batches(ch, { size: 1 }), "throws", TypeError, /^linger .* got undefined/],
  [() => main(), "rejects", TypeError, /^fn /],
  [() => main(nothing, { grace: NaN }), "rejects", RangeError, /^grace .* got NaN/],
  [() => requestContext(background(), {}), "throws", TypeError, /^response .*reply\.raw/],
];
