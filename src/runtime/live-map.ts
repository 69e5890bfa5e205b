/** Up to this many entries, a deleted key is let go at once. */
const SMALL = 64;

/**
 * A map for keys that come and go. V8 leaves a deleted entry in its chain until it rebuilds the table,
 * so in a large `Map` one key that keeps coming back costs time in proportion to all the others.
 * Here a key keeps its entry until half of them are idle.
 */
export class LiveMap<K, V extends object> {
  size = 0;
  private readonly entries = new Map<K, V | undefined>();

  get(key: K): V | undefined {
    return this.entries.get(key);
  }

  /** `key` must be absent. */
  add(key: K, value: V): void {
    this.entries.set(key, value);
    this.size++;
  }

  /** `key` must be present. */
  delete(key: K): void {
    const { entries } = this;
    this.size--;
    if (entries.size <= SMALL) {
      entries.delete(key);
      return;
    }
    entries.set(key, undefined);
    if (entries.size <= 2 * this.size) return;
    for (const [idle, value] of entries) if (value === undefined) entries.delete(idle);
  }

  values(): V[] {
    return [...this.entries.values()].filter((value) => value !== undefined);
  }
}
