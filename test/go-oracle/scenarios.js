import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";

export const scenarios = ["seeds-1-60", "seeds-1000-1999"].flatMap((name) => {
  const text = gunzipSync(readFileSync(new URL(`${name}.jsonl.gz`, import.meta.url))).toString();
  return text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
});
