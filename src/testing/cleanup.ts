type Method = (...args: never[]) => unknown;

/** Collects what a test must undo, and undoes it in reverse. */
export class Cleanup {
  private readonly steps: (() => unknown)[] = [];

  defer(step: () => unknown): void {
    this.steps.push(step);
  }

  /** Redefines a property until the clean-up, which leaves an inherited one inherited again. */
  define(target: object, key: PropertyKey, descriptor: PropertyDescriptor): void {
    const original = Object.getOwnPropertyDescriptor(target, key);
    Object.defineProperty(target, key, { ...descriptor, configurable: true });
    this.defer(() =>
      original ? Object.defineProperty(target, key, original) : Reflect.deleteProperty(target, key),
    );
  }

  replace<T extends object, K extends keyof T>(target: T, key: K, value: T[K]): void {
    this.define(target, key, { value, writable: true });
  }

  /** Calls `note` before each call of a method, until the clean-up. */
  watch<T extends object>(
    prototype: T,
    method: keyof T,
    note: (receiver: T, args: unknown[]) => void,
  ): void {
    const original = prototype[method] as Method;
    function watched(this: T, ...args: unknown[]): unknown {
      note(this, args);
      return Reflect.apply(original, this, args);
    }
    this.replace(prototype, method, watched as T[keyof T]);
  }

  run(): void {
    for (const step of this.steps.splice(0).reverse()) step();
  }
}
