const RANGE = 2 ** 53;
const WORD = 2 ** 32;

function scramble(word: number): number {
  const first = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return second ^ (second >>> 16);
}

/** Hashes two safe integers into one. All 53 bits count, since programs make ids of random numbers. */
export function mix(a: number, b: number): number {
  const first = scramble(scramble(a + 0x9e3779b9) ^ (b >>> 0));
  const second = scramble(first + ((a / WORD) | 0)) ^ scramble(~(b / WORD));
  const low = scramble(first + scramble(second ^ (a >>> 0)));
  return (scramble(second + low) >>> 11) * WORD + (low >>> 0);
}

/** A repeatable stand-in for `Math.random`. */
export function seededRandom(seed: number): () => number {
  let drawn = 0;
  return () => mix(seed, drawn++) / RANGE;
}
