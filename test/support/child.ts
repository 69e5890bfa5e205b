import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";

export const projectRoot = resolve(import.meta.dirname, "../..");

/** Starts Node in the project's folder, where `gopark` is the build. A hung child is killed. */
export function startNode(args, options = {}) {
  return spawn(process.execPath, args, {
    cwd: projectRoot,
    timeout: 45_000,
    killSignal: "SIGKILL",
    ...options,
  });
}

export async function runNode(args, options = {}) {
  const child = startNode(args, options);
  const [stdout, stderr, [code, signal]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]);
  return { stdout, stderr, code, signal };
}

/** Runs `source` as an ES module in a process of its own. */
export function runScript(source, nodeFlags = []) {
  return runNode([...nodeFlags, "--input-type=module", "--eval", source]);
}
