import { availableParallelism } from "node:os";
import { pathToFileURL } from "node:url";
import type { WorkerOptions } from "node:worker_threads";
import {
  badNumber,
  badType,
  checkFunction,
  checkInteger,
  checkLimit,
  checkOptions,
  checkPositive,
  describe,
} from "../../runtime/arguments.js";
import type { ThreadOptions, ThreadsOptions } from "../types.js";

const STUCK_AFTER = 10_000;
const THREADS_PER_PROC = 4;
const WORKER_OPTIONS = [
  "argv",
  "env",
  "execArgv",
  "name",
  "resourceLimits",
  "trackUnmanagedFds",
  "workerData",
];

function entryOf(entry: string | { readonly href: string }): URL {
  if (typeof entry === "string" && entry !== "") {
    return /^(file|data):/.test(entry) ? new URL(entry) : pathToFileURL(entry);
  }
  if (typeof entry === "object" && typeof entry?.href === "string") return new URL(entry.href);
  throw badType("entry", "a URL or a path", entry);
}

function defaultProcs(): number {
  const given = process.env.GOMAXPROCS;
  if (!given) return availableParallelism();
  if (/^[1-9]\d*$/.test(given)) return Number(given);
  throw new RangeError(`GOMAXPROCS must be an integer of at least 1, got ${describe(given)}`);
}

/** A `Threads`' options, checked and with their defaults. */
export class Settings {
  readonly entry: URL;
  readonly workerOptions: WorkerOptions;
  readonly stuckAfter: number;
  /** Milliseconds in which an entry file must call `serve`. One that never does may not exit. */
  readonly startLimit: number;
  readonly onError: ThreadsOptions["onError"];
  readonly idleTimeout: number;
  procs = 1;
  private readonly threadLimit: number | undefined;

  constructor(entry: string | { readonly href: string }, options: ThreadsOptions) {
    this.entry = entryOf(entry);
    checkOptions(options, [
      "procs",
      "maxThreads",
      "stuckAfter",
      "idleTimeout",
      "onError",
      "workerOptions",
    ]);
    const { maxThreads, stuckAfter = STUCK_AFTER, workerOptions = {} as ThreadOptions } = options;
    if (maxThreads !== undefined) checkLimit("maxThreads", maxThreads, 1);
    checkPositive("stuckAfter", stuckAfter);
    checkOptions(workerOptions, WORKER_OPTIONS);
    if (options.onError !== undefined) checkFunction("onError", options.onError);
    this.onError = options.onError;
    const { idleTimeout = Infinity } = options;
    checkPositive("idleTimeout", idleTimeout);
    this.idleTimeout = idleTimeout;
    this.threadLimit = maxThreads;
    this.stuckAfter = stuckAfter;
    this.startLimit = Math.max(stuckAfter, STUCK_AFTER);
    this.workerOptions = { ...workerOptions } as WorkerOptions;
    const { procs = Math.min(defaultProcs(), maxThreads ?? Infinity) } = options;
    this.setProcs(procs);
  }

  /** A worker inherits `--input-type`, with which Node refuses a file as the entry, but not an import. */
  get script(): URL {
    if (!process.execArgv.some((flag) => flag.startsWith("--input-type"))) return this.entry;
    const source = `import ${JSON.stringify(this.entry.href)};`;
    return new URL(`data:text/javascript,${encodeURIComponent(source)}`);
  }

  get maxThreads(): number {
    return this.threadLimit ?? THREADS_PER_PROC * this.procs;
  }

  setProcs(procs: number): void {
    checkInteger("procs", procs, 1);
    if (procs > (this.threadLimit ?? Infinity)) {
      throw badNumber("procs", `at most maxThreads, which is ${this.threadLimit}`, procs);
    }
    this.procs = procs;
  }
}
