export const DEADLINE_MS = 250;

/** How many slots each kind of handler has, and how long it takes. */
export const handlers = {
  "I/O": { size: 5, ms: 50 },
  CPU: { size: 1, ms: 25 },
};
