/**
 * Test concurrent code on a virtual clock and under many schedules. Deadlocks and leaks become
 * errors that say where each goroutine is stuck.
 *
 * @module gopark/testing
 */
export { ExploreError, LeakError, TimeLimitError } from "./errors.js";
export { type ExploreOptions, type ExploreResult, explore } from "./explore.js";
export { external, type SynctestOptions, settled, synctest } from "./synctest.js";
