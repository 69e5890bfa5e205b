/**
 * Compresses a large file on every core, in order and in flat memory.
 *
 * Usage: node examples/compress/main.ts [file | megabytes]. Before Node 24, run it with tsx.
 */
import { createHash } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdtemp, rm, stat } from "node:fs/promises";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { Threads } from "gopark/threads";
import type { tasks } from "./steps.js";

const MEGABYTE = 2 ** 20;
const BLOCK = MEGABYTE / 4;

/** Node 24 loads a TypeScript task file by itself. */
const loader = ["--import", new URL("../fingerprint/register-tsx.js", import.meta.url).href];
const workerOptions = Reflect.get(process.features, "typescript") ? {} : { execArgv: loader };

/** Gives the milliseconds that it took, the start of the threads included. */
async function compress(from: string, to: string, procs: number): Promise<number> {
  const start = performance.now();
  const entry = new URL("./steps.ts", import.meta.url);
  await using threads = new Threads<typeof tasks>(entry, { procs, workerOptions });
  const blocks = createReadStream(from, { highWaterMark: BLOCK });
  await pipeline(threads.map("compress", blocks), createWriteStream(to));
  return performance.now() - start;
}

function* logLines(megabytes: number): Generator<string> {
  for (let line = 0, left = megabytes * MEGABYTE; left > 0; ) {
    let text = "";
    for (; text.length < BLOCK; line++) {
      text += `GET /items/${(line * 7919) % 100_003} 200 ${(line * 31) % 997} ms\n`;
    }
    yield text.slice(0, left);
    left -= text.length;
  }
}

async function digestOf(bytes: AsyncIterable<Buffer>): Promise<string> {
  const hash = createHash("sha256");
  for await (const block of bytes) hash.update(block);
  return hash.digest("hex");
}

const [given = "128"] = process.argv.slice(2);
const folder = await mkdtemp(join(tmpdir(), "gopark-compress-"));
try {
  const generated = /^\d+$/.test(given);
  const input = generated ? join(folder, "access.log") : given;
  if (generated) await pipeline(logLines(Number(given)), createWriteStream(input));

  const output = join(folder, "output.gz");
  const procs = availableParallelism();
  const alone = await compress(input, output, 1);
  const together = await compress(input, output, procs);

  const restored = await digestOf(createReadStream(output).pipe(createGunzip()));
  if (restored !== (await digestOf(createReadStream(input)))) throw new Error("the output differs");
  const sizeOf = async (file: string): Promise<string> =>
    ((await stat(file)).size / MEGABYTE).toFixed(1);
  console.log(
    `${await sizeOf(input)} MB became ${await sizeOf(output)} MB, and unpacks to the same`,
  );
  console.log(`peak memory: ${Math.round(process.resourceUsage().maxRSS / 1024)} MB`);
  console.log(`speed-up of ${procs} threads over one: ${(alone / together).toFixed(2)}x`);
} finally {
  await rm(folder, { recursive: true });
}
