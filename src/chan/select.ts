import { badType, checkBoolean, checkDelay, checkOptions } from "../runtime/arguments.js";
import { liveSource } from "../runtime/cancellation.js";
import { timeoutQueue } from "../runtime/timeout.js";
import { proceedWith, refuse, Wait } from "../runtime/wait.js";
import { waitKind } from "../runtime/wait-queue.js";
import { prepareCase, REMOTE } from "./cases.js";
import { type Case, selected } from "./channel.js";
import { type Remote, remoteSelect } from "./remote.js";
import type { SelectCases, SelectOptions, SelectResult } from "./select-types.js";

type Options = SelectOptions<boolean | undefined, number | undefined>;

const SELECTING = waitKind("select");
const OPTION_NAMES = ["default", "timeout", "ctx"];
const NO_OPTIONS: Options = {};

/**
 * Waits until one of several operations can proceed, and carries out that one alone. Among cases
 * that are ready the choice is uniform. With no case and no option it never settles.
 *
 * A cancelled call has sent and taken nothing.
 *
 * @param cases An object, or an array for a dynamic set; `case` is then the index.
 */
export function select<
  const C extends object,
  D extends boolean | undefined = undefined,
  T extends number | undefined = undefined,
>(cases: C & SelectCases<C>, options?: SelectOptions<D, T>): Promise<SelectResult<C, D, T>>;
export function select(cases: object, options: Options = NO_OPTIONS): Promise<unknown> {
  try {
    if (options !== NO_OPTIONS) checkSelectOptions(options);
    if (Array.isArray(cases)) return choose(cases, undefined, options);
    const names = namesOf(cases);
    return choose(Object.values(cases), names, options);
  } catch (error) {
    return refuse(error);
  }
}

function checkSelectOptions(options: Options): void {
  checkOptions(options, OPTION_NAMES);
  if (options.default !== undefined) checkBoolean("default", options.default);
  if (options.timeout === undefined) return;
  checkDelay("timeout", options.timeout);
  if (options.default) throw new TypeError("options must not have both default and timeout");
}

function namesOf(cases: object): string[] {
  // Only gopark's own objects, such as a bare channel or context, have `cannotBeCloned`.
  const names =
    typeof cases === "object" &&
    cases !== null &&
    !("cannotBeCloned" in cases) &&
    Object.keys(cases);
  // A Map, a Set or a promise would pass for `select({})`, and hang.
  if (
    !names ||
    (names.length === 0 && (Symbol.toStringTag in cases || Reflect.ownKeys(cases).length > 0))
  )
    throw badType("cases", "an array, or a plain object with string keys", cases);
  for (const name of names) {
    if (name === "default" || name === "timeout")
      throw new TypeError(
        `cases must not have one named "${name}": pass it as an option, or rename it`,
      );
  }
  return names;
}

function choose(
  given: readonly unknown[],
  names: readonly string[] | undefined,
  options: Options,
): Promise<unknown> {
  const count = given.length;
  const cases = new Array<Case | undefined>(count);
  for (let i = 0; i < count; i++) {
    const prepared = prepareCase(given[i], names?.[i] ?? i);
    if (prepared === REMOTE) return (given[i] as Remote)[remoteSelect](given, names, options);
    cases[i] = prepared;
  }
  const source = liveSource(options.ctx);

  let ready = 0;
  for (let i = 0; i < count; i++) if (cases[i]?.ready()) ready++;
  if (ready > 0) {
    let skip = ready === 1 ? 0 : (Math.random() * ready) | 0;
    let chosen = 0;
    while (!cases[chosen]?.ready() || skip-- > 0) chosen++;
    return proceedWith(cases[chosen]?.run(names?.[chosen] ?? chosen));
  }

  const { timeout = Infinity } = options;
  if (options.default) return proceedWith(selected(undefined, false, "default"));
  if (timeout <= 0) return proceedWith(selected(undefined, false, "timeout"));

  const wait = new Wait(selected);
  for (let i = 0; i < count; i++) cases[i]?.enqueue(wait, names?.[i] ?? i);
  if (timeout !== Infinity) wait.join(timeoutQueue(timeout), undefined, "timeout");
  return wait.park(SELECTING, source);
}
