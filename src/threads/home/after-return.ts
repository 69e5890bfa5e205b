/** Makes `iterator` call `left` when a loop leaves it early, once it has dealt with that itself. */
export function afterReturn<T>(
  iterator: AsyncIterableIterator<T>,
  left: () => void,
): AsyncIterableIterator<T> {
  const leave = iterator.return?.bind(iterator) as NonNullable<typeof iterator.return>;
  iterator.return = (value) => {
    const result = leave(value);
    left();
    return result;
  };
  return iterator;
}
