/** What `main` says about a process that is stuck. */
import { writeSync } from "node:fs";
import { formatSurvey } from "../debug/dump.js";
import { DEADLOCK } from "../debug/format.js";
import { enableIfEnvironmentAsks } from "../debug/recording.js";
import { surveyThread } from "../debug/survey.js";

enableIfEnvironmentAsks();

const STDERR = 2;

function threadDump(): string {
  return formatSurvey(surveyThread());
}

/** The message of `main`'s `DeadlockError`. */
export function deadlockReport(): string {
  return `${DEADLOCK}\n\n${threadDump()}`.trimEnd();
}

/** Not through `process.stderr`, which may still hold some of it when the process dies. */
export function printDump(): void {
  let left = Buffer.from(`SIGQUIT: quit\n\n${threadDump() || "No call is blocked."}\n`);
  while (left.length > 0) {
    try {
      left = left.subarray(writeSync(STDERR, left));
    } catch (error) {
      // A full pipe is tried again. With no reader left, the process must still die.
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") return;
    }
  }
}
