// A service that shuts down in the ways that its argument lists. It has a package.json of its own,
// for `npm start`, so it reaches the build by path.
import { writeSync } from "node:fs";
import { select, sleep } from "../../../dist/cjs/index.mjs";
import { main } from "../../../dist/cjs/node.mjs";

const modes = new Set(process.argv[2]?.split(","));
const say = (line) => writeSync(1, `${line}\n`);
const echo = () => process.kill(process.pid, "SIGINT");

function spin(ms) {
  for (const end = performance.now() + ms; performance.now() < end; );
}

await main(async (ctx) => {
  const child = modes.has("execa") && (await import("execa")).execa("cat", { reject: false });
  say("ready");
  await select([ctx], { timeout: 60_000 });
  say("stopping");
  if (modes.has("echo") || modes.has("busy-echo")) echo();
  if (modes.has("busy-echo")) spin(1200);
  if (modes.has("spin")) spin(60_000);
  await sleep(modes.has("hang") ? 60_000 : 200);
  if (!child) return;
  child.stdin.end("the child answered");
  say((await child).stdout);
});
if (modes.has("late-echo")) echo();
await sleep(20);
say("drained");
