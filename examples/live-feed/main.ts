// Serves the feed to a quick client and a stalled one, and reloads the banner from a file on SIGHUP.
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { get, type IncomingMessage } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Chan, type RecvChan } from "gopark";
import { main } from "gopark/node";
import { serveLocally } from "../loopback.js";
import { banner, news, serveFeed } from "./feed.js";

const folder = mkdtempSync(join(tmpdir(), "live-feed-"));
const bannerFile = join(folder, "banner.txt");
const reload = (): void => banner.publish(readFileSync(bannerFile, "utf8"));
writeFileSync(bannerFile, "Welcome");
reload();
process.on("SIGHUP", reload);

async function connect(url: string): Promise<IncomingMessage> {
  return (await once(get(url), "response"))[0];
}

/** Each event as its name and the start of its data. */
function read(response: IncomingMessage): RecvChan<string> {
  async function* events(): AsyncGenerator<string> {
    let name = "";
    for await (const line of createInterface({ input: response })) {
      if (line.startsWith("event: ")) name = line.slice(7);
      if (line.startsWith("data: ")) yield `${name} ${line.slice(6, 40)}`;
    }
  }
  return Chan.from(events());
}

await main(async (ctx, graceCtx) => {
  await using server = await serveLocally(serveFeed(graceCtx));
  const quick = read(await connect(server.url));
  const stalled = await connect(server.url);
  console.log("quick client:", await quick.recv(ctx));

  // Until the stalled client's socket is full, and then its subscription.
  let [published, received] = [0, 0];
  for (; news.size === 2; published++) {
    news.publish("a long story ".repeat(5000));
    if ((await quick.recv(ctx))?.startsWith("news")) received++;
  }
  console.log(`quick client: ${received} of ${published} stories`);
  let last: string | undefined;
  for await (last of read(stalled).values(ctx));
  console.log("stalled client:", last);

  writeFileSync(bannerFile, "Back at noon");
  process.kill(process.pid, "SIGHUP");
  console.log("quick client:", await quick.recv(ctx));
  const late = await connect(server.url);
  console.log("late client:", await read(late).recv(ctx));

  news.close();
  console.log("quick client:", (await quick.recv(ctx)) ?? "end of stream");
}).finally(() => rmSync(folder, { recursive: true }));
