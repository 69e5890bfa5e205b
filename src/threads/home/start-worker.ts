import {
  getEnvironmentData,
  type MessagePort,
  setEnvironmentData,
  Worker,
} from "node:worker_threads";
import { CELLS_KEY, THREAD_ID } from "../protocol.js";
import type { Settings } from "./settings.js";

/** Starts a worker, and hands it `cells` and `port` without `workerData`, which stays the user's. */
export function startWorker(settings: Settings, cells: Int32Array, port: MessagePort): Worker {
  const own = getEnvironmentData(CELLS_KEY);
  setEnvironmentData(CELLS_KEY, cells);
  try {
    const worker = new Worker(settings.script, settings.workerOptions);
    worker.postMessage(port, [port]);
    Atomics.store(cells, THREAD_ID, worker.threadId);
    Atomics.notify(cells, THREAD_ID);
    return worker;
  } finally {
    setEnvironmentData(CELLS_KEY, own);
  }
}
