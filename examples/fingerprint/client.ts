import { createHash } from "node:crypto";
import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { createInterface } from "node:readline";
import type { Context } from "gopark";
import type { Line } from "./service.js";

/** Makes one request and adds its lines to `lines`. It hangs up once it has `leaveAfter` of them. */
export async function request(
  ctx: Context,
  url: string,
  lines: Line[] = [],
  leaveAfter = Infinity,
): Promise<Line[]> {
  const [response] = (await once(get(url, { signal: ctx.signal }), "response")) as [
    IncomingMessage,
  ];
  for await (const text of createInterface({ input: response })) {
    if (lines.push(JSON.parse(text)) >= leaveAfter) break;
  }
  response.destroy();
  return lines;
}

/** The SHA-256 of the sorted lines `<sha256>  <path>`. */
export function fingerprint(lines: Line[]): string {
  const listing = lines
    .filter((line) => line.sha256)
    .map((line) => `${line.sha256}  ${line.path}\n`);
  return createHash("sha256").update(listing.sort().join("")).digest("hex");
}
