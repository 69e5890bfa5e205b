import { createHash } from "node:crypto";

const FRACTION_BYTES = 6;
/** Numbers drawn from one hash. */
const BATCH = 64;

/**
 * A repeatable stand-in for `Math.random`. Each `purpose` has its own sequence, so that the numbers
 * a program draws do not depend on how many the scheduler has.
 */
export function seededRandom(seed: number, purpose: string): () => number {
  let drawn = 0;
  let bytes: Buffer;
  return () => {
    const index = drawn++ % BATCH;
    if (index === 0) {
      const hash = createHash("shake128", { outputLength: BATCH * FRACTION_BYTES });
      bytes = hash.update(`${purpose} ${seed} ${drawn}`).digest();
    }
    return bytes.readUIntLE(index * FRACTION_BYTES, FRACTION_BYTES) / 256 ** FRACTION_BYTES;
  };
}
