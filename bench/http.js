/** A server in a process of its own, and requests to it. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { get } from "node:http";
import { text } from "node:stream/consumers";

/** The server prints its port, and ends when its standard input does. */
export async function startServer(command, args) {
  const child = spawn(command, args, {
    cwd: import.meta.dirname,
    stdio: ["pipe", "pipe", "inherit"],
  });
  const port = Number.parseInt(await once(child.stdout, "data"), 10);
  return {
    /** `agent: false` makes a fresh connection. */
    async request(path, options) {
      const [response] = await once(get({ host: "127.0.0.1", port, path, ...options }), "response");
      return { status: response.statusCode, body: await text(response) };
    },
    stop: () => child.stdin.end() && once(child, "exit"),
  };
}

export const percentile = (values, part) =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length * part)];
