import { readdir } from "node:fs/promises";
import { join } from "node:path";

/** A path relative to the root, and for a folder that could not be listed, the reason. */
export interface Found {
  path: string;
  error?: string;
}

/** The regular files under `root`. Links are not followed, so it never leaves `root`. */
export async function* walk(root: string): AsyncGenerator<Found> {
  const folders = ["."];
  for (const folder of folders) {
    try {
      for (const entry of await readdir(join(root, folder), { withFileTypes: true })) {
        const path = join(folder, entry.name);
        if (entry.isFile()) yield { path };
        else if (entry.isDirectory() && entry.name !== ".git") folders.push(path);
      }
    } catch (error) {
      yield { path: folder, error: (error as Error).message };
    }
  }
}
