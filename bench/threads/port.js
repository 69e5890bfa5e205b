/** A bare worker. Given a count it posts that many rows; given rows, their sum after a `null`. */
import { parentPort } from "node:worker_threads";
import { row } from "./work.js";

let sum = 0;
parentPort.on("message", (message) => {
  if (typeof message === "number") {
    for (let id = 0; id < message; id++) parentPort.postMessage(row(id));
  } else if (message === null) {
    parentPort.postMessage(sum);
    sum = 0;
  } else {
    sum += message.id;
  }
});
