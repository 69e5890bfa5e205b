/** Collects what a test must undo, and undoes it in reverse. */
export class Cleanup {
  private readonly steps: (() => unknown)[] = [];

  defer(step: () => unknown): void {
    this.steps.push(step);
  }

  /** Replaces a property until the clean-up, which leaves an inherited one inherited again. */
  replace<T extends object, K extends keyof T>(target: T, key: K, value: T[K]): void {
    const original = Object.getOwnPropertyDescriptor(target, key);
    Object.defineProperty(target, key, { value, configurable: true, writable: true });
    this.defer(() =>
      original ? Object.defineProperty(target, key, original) : Reflect.deleteProperty(target, key),
    );
  }

  run(): void {
    for (const step of this.steps.splice(0).reverse()) step();
  }
}
