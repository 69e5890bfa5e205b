/** Turns the recorder on for as long as anyone needs it. */
import { noteRecording } from "./monitor.js";
import { Recorder } from "./recorder.js";

/** Set while recording is on. */
export let recorder: Recorder | undefined;
let users = 0;

/** Keeps recording on until `release` is called, which must happen only once. */
export function retainRecorder(): [recorder: Recorder, release: () => void] {
  if (recorder === undefined) {
    recorder = new Recorder();
    recorder.attach();
    noteRecording(true);
  }
  users++;
  return [recorder, release];
}

function release(): void {
  if (--users > 0) return;
  recorder?.detach();
  recorder = undefined;
  noteRecording(false);
}

let releaseEnabled: (() => void) | undefined;

/**
 * Starts recording, so that `goroutines` and `dump` also tell who holds each lock and where each
 * goroutine was started. Only what starts or blocks from now on is seen. Unlike `monitor`, it slows
 * every scheduling point. A second call does nothing.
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
