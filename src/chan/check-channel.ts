import { badType } from "../runtime/arguments.js";
import type { RecvChan } from "./types.js";

/** By shape, so that a channel which has crossed to a worker passes too. */
export function checkChannel(name: string, channel: RecvChan<unknown>): void {
  if (typeof channel?.recvMany !== "function") throw badType(name, "a channel", channel);
}
