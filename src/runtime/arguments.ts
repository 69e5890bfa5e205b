export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return (
    ((typeof value === "object" && value !== null) || typeof value === "function") &&
    typeof (value as { then?: unknown }).then === "function"
  );
}

/** A short account of a bad value. It never calls the value's own `toString`. */
export function describe(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 80));
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return String(value);
  if (isThenable(value)) return "a promise";
  if (Array.isArray(value)) return "an array";
  const type = value.constructor?.name;
  return type && type !== "Object" ? `an instance of ${type}` : "an object";
}

export function badType(name: string, expected: string, value: unknown): TypeError {
  return new TypeError(`${name} must be ${expected}, got ${describe(value)}`);
}

/** A `RangeError` for a number that does not fit, a `TypeError` for anything else. */
export function badNumber(name: string, expected: string, value: unknown): Error {
  const error = badType(name, expected, value);
  return typeof value === "number" ? new RangeError(error.message) : error;
}

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== "function") throw badType(name, "a function", value);
}

export function checkBoolean(name: string, value: unknown): void {
  if (typeof value !== "boolean") throw badType(name, "true or false", value);
}

export function checkInteger(name: string, value: number, min: number): void {
  if (!Number.isSafeInteger(value) || value < min) {
    throw badNumber(name, `an integer of at least ${min}`, value);
  }
}

/** Like {@link checkInteger}, but `Infinity` stands for no limit. */
export function checkLimit(name: string, value: number, min: number): void {
  if (value !== Infinity && (!Number.isSafeInteger(value) || value < min)) {
    throw badNumber(name, `an integer of at least ${min}, or Infinity`, value);
  }
}

/** A delay may be negative, which means now, or `Infinity`, which means never. */
export function checkDelay(name: string, ms: number): void {
  if (typeof ms !== "number" || Number.isNaN(ms)) {
    throw badNumber(name, "a number of milliseconds", ms);
  }
}

export function checkNonNegative(name: string, value: number): void {
  if (typeof value !== "number" || !(value >= 0)) {
    throw badNumber(name, "a number of at least 0", value);
  }
}

export function checkPositive(name: string, value: number): void {
  if (typeof value !== "number" || !(value > 0)) throw badNumber(name, "a number above 0", value);
}

/** Catches a misspelt option, and a bare `ctx` passed where `{ ctx }` belongs. */
export function checkOptions(options: unknown, known: readonly string[]): void {
  if (typeof options !== "object" || options === null)
    throw badType("options", "an object", options);
  for (const key in options) {
    if (known.includes(key)) continue;
    const got = describe(options) === "an object" ? `the key ${describe(key)}` : describe(options);
    throw new TypeError(`options must be an object with any of ${known.join(", ")}, got ${got}`);
  }
}
