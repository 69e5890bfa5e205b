/** A binary heap that gives its items back in the order of `before`. */
export class Heap<T> {
  private readonly items: T[] = [];

  constructor(private readonly before: (a: T, b: T) => boolean) {}

  get length(): number {
    return this.items.length;
  }

  push(item: T): void {
    const { items } = this;
    let index = items.length;
    while (index > 0) {
      const above = (index - 1) >> 1;
      if (!this.before(item, items[above] as T)) break;
      items[index] = items[above] as T;
      index = above;
    }
    items[index] = item;
  }

  /** Removes the first item. The heap must not be empty. */
  shift(): T {
    const { items } = this;
    const first = items[0] as T;
    const item = items.pop() as T;
    if (items.length === 0) return first;
    let index = 0;
    for (let below = 1; below < items.length; below = 2 * index + 1) {
      if (below + 1 < items.length && this.before(items[below + 1] as T, items[below] as T))
        below++;
      if (!this.before(items[below] as T, item)) break;
      items[index] = items[below] as T;
      index = below;
    }
    items[index] = item;
    return first;
  }
}
