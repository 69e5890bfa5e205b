/** For a value whose state belongs to another scheduler. */
export function twoCopies(name: string): TypeError {
  return new TypeError(`${name} is from another gopark: there are two copies, so run npm dedupe`);
}
