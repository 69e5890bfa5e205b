import { badType, checkOptions, describe } from "../runtime/arguments.js";
import type { GoPoolStats } from "../tasks/go-pool.js";
import type { ThreadsStats } from "../threads/types.js";

/** A `GoPool` or a `Threads`. */
export interface NamedPool {
  /** Reads its counters. */
  stats(): GoPoolStats | ThreadsStats;
}

/** A channel, or either end of one. */
export interface NamedChannel {
  /** How many values are buffered. */
  readonly len: number;
  /** How many values the buffer can hold. */
  readonly cap: number;
}

/** The pools and channels to show, each under a name of your choice. */
export interface Named {
  /** Each is a `GoPool` or a `Threads`. */
  pools?: Readonly<Record<string, NamedPool>> | undefined;
  /** Only their lengths are read, never their values. */
  channels?: Readonly<Record<string, NamedChannel>> | undefined;
}

/** What the named things held at one moment. */
export interface Readings {
  readonly pools: ({ name: string } & GoPoolStats)[];
  readonly threads: ({ name: string } & ThreadsStats)[];
  readonly channels: { name: string; len: number; cap: number }[];
}

function checkedEntries<T>(
  option: string,
  record: Readonly<Record<string, T>> = {},
  expected: string,
  fits: (value: Partial<T> | undefined) => boolean,
): [string, T][] {
  // A pool, an array or a Map in its place would show nothing, or nonsense.
  if (describe(record) !== "an object") throw badType(option, "a plain object, by name", record);
  const entries = Object.entries(record);
  for (const [name, value] of entries) {
    if (!fits(value)) throw badType(`${option}[${describe(name)}]`, expected, value);
  }
  return entries;
}

/** Checks the user's options, and gives the function that reads what they name. */
export function readerOf(named: Named): () => Readings {
  checkOptions(named, ["pools", "channels"]);
  const pools = checkedEntries(
    "pools",
    named.pools,
    "a GoPool or a Threads",
    (pool) => typeof pool?.stats === "function",
  );
  const channels = checkedEntries(
    "channels",
    named.channels,
    "a channel",
    (channel) => typeof channel?.len === "number",
  );
  // A pool times its tasks only once it has been asked.
  for (const [, pool] of pools) pool.stats();
  return () => {
    const all = pools.map(([name, pool]) => ({ name, ...pool.stats() }));
    return {
      pools: all.filter((stats) => "size" in stats),
      threads: all.filter((stats) => "procs" in stats),
      channels: channels.map(([name, { len, cap }]) => ({ name, len, cap })),
    };
  };
}
