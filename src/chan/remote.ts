/**
 * The seam for channels whose state lives on another thread. Such a channel, and each of its send
 * cases, has this method, and `select` hands it the whole call.
 */
export const remoteSelect: unique symbol = Symbol();

export interface Remote {
  /**
   * @param cases The user's cases, not yet checked.
   * @param keys The name of each; `undefined` when `cases` was an array, whose keys are its indexes.
   * @param options The user's options, already checked.
   */
  [remoteSelect](
    cases: readonly unknown[],
    keys: readonly string[] | undefined,
    options: { default?: boolean | undefined; timeout?: number | undefined; ctx?: unknown },
  ): Promise<unknown>;
}

export function isRemote(value: unknown): value is Remote {
  return (value as Partial<Remote> | null | undefined)?.[remoteSelect] !== undefined;
}
