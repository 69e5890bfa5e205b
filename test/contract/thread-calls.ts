import { AtomicInt, blocking, serve, Threads, transfer } from "gopark/threads";
import type { Misuse } from "./rows.js";

// A call on another thread cannot be unblocked within a tick, as the `blocking` rows require, so
// test/threads checks those rules. No thread starts here: each of these is refused before that.
const entry = "never-loaded.js";
const pool = new Threads(entry, { procs: 1, maxThreads: 2 });

export const misuses: Misuse[] = [
  [() => new Threads(5), "throws", TypeError, /^entry must be a URL or a path, got 5/],
  [() => new Threads(""), "throws", TypeError, /^entry must be/],
  [() => new Threads(entry, { proc: 1 }), "throws", TypeError, /the key "proc"/],
  [() => new Threads(entry, { procs: 0 }), "throws", RangeError, /^procs .* got 0/],
  [() => new Threads(entry, { procs: Infinity }), "throws", RangeError, /^procs .* got Infinity/],
  [() => new Threads(entry, { maxThreads: 0.5 }), "throws", RangeError, /^maxThreads .* got 0.5/],
  [() => new Threads(entry, { stuckAfter: NaN }), "throws", RangeError, /^stuckAfter .* got NaN/],
  [() => new Threads(entry, { workerOptions: { eval: true } }), "throws", TypeError, /"eval"/],
  [() => pool.setProcs(3), "throws", RangeError, /^procs must be at most maxThreads.* got 3/],
  [() => pool.setProcs("2"), "throws", TypeError, /^procs .* got "2"/],
  [() => pool.go(() => {}), "rejects", TypeError, /^name .* got a function/],
  [() => pool.go("f", Promise.resolve()), "rejects", TypeError, /^an argument of f\(\) cannot/],
  [() => new Threads(entry, { idleTimeout: 0 }), "throws", RangeError, /^idleTimeout .* got 0/],
  [() => new Threads(entry, { onError: 1 }), "throws", TypeError, /^onError must be a function/],
  [() => pool.stream(1), "throws", TypeError, /^name .* got 1/],
  [() => pool.stream("f", () => {}), "throws", TypeError, /^an argument of f\(\) cannot/],
  [() => pool.map(1, []), "throws", TypeError, /^name .* got 1/],
  [() => pool.map("f", 1), "throws", TypeError, /^source must be an iterable.* got 1/],
  [() => pool.map("f", [], { key: 1 }), "throws", TypeError, /the key "key"/],
  [() => pool.map("f", [], { ordered: 1 }), "throws", TypeError, /^ordered .* got 1/],
  [() => pool.map("f", [], { ctx: {} }), "throws", TypeError, /^ctx must be a Context/],
  [() => pool.close({}), "rejects", TypeError, /^ctx must be a Context or an AbortSignal/],
  [() => serve(() => {}), "throws", TypeError, /^tasks must be .* got a function/],
  [() => serve({ size: 1 }), "throws", TypeError, /^task "size" must be a function, got 1/],
  [() => blocking(1), "throws", TypeError, /^fn must be a function, got 1/],
  [() => transfer([1]), "throws", TypeError, /^buffer .* got an array/],
  [() => transfer(new SharedArrayBuffer(1)), "throws", TypeError, /^buffer .*SharedArrayBuffer/],
  [() => new AtomicInt(2 ** 31), "throws", RangeError, /^initial .* got 2147483648/],
  [() => new AtomicInt().add(0.5), "throws", RangeError, /^delta .* got 0.5/],
  [() => new AtomicInt().store(1n), "throws", TypeError, /^value .* got 1n/],
];
