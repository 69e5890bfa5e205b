/** Turns the recorder on for as long as anyone needs it. */
import { Recorder } from "./recorder.js";

/** Set while recording is on. */
export let recorder: Recorder | undefined;
let users = 0;

/** Keeps recording on until `release` is called, which must happen only once. */
export function retainRecorder(): [recorder: Recorder, release: () => void] {
  if (recorder === undefined) {
    recorder = new Recorder();
    recorder.attach();
  }
  users++;
  return [recorder, release];
}

function release(): void {
  if (--users > 0) return;
  recorder?.detach();
  recorder = undefined;
}

let releaseEnabled: (() => void) | undefined;

/**
 * Starts recording, for `goroutines` and `dump`. Only goroutines started and calls blocked from now
 * on are seen. It slows every scheduling point. A second call does nothing.
 */
export function enable(): void {
  releaseEnabled ??= retainRecorder()[1];
}

/** Undoes `enable` or `GOPARK_DEBUG=1`. A `trace` or `synctest` that is running goes on recording. */
export function disable(): void {
  releaseEnabled?.();
  releaseEnabled = undefined;
}

let environmentRead = false;

/** Each entry that can show a dump calls this as it loads. */
export function enableIfEnvironmentAsks(): void {
  if (!environmentRead && process.env.GOPARK_DEBUG === "1") enable();
  environmentRead = true;
}
