import { settle } from "./settle.js";

async function heapUsed() {
  await settle();
  gc();
  return process.memoryUsage().heapUsed;
}

/** The bytes that stay on the heap for each of `rounds` calls of `round`, after a warm-up. */
export async function bytesKeptPerRound(rounds, round) {
  for (let i = 0; i < 1000; i++) await round();
  const before = await heapUsed();
  for (let i = 0; i < rounds; i++) await round();
  return ((await heapUsed()) - before) / rounds;
}

export async function isCollected(ref) {
  for (let attempt = 0; attempt < 3; attempt++) await heapUsed();
  return ref.deref() === undefined;
}
