// Where the benchmarks find programs and keep files.
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const BENCH_DIR = path.join(ROOT, 'build/bench');
export const TRACED = process.env.TRACED ?? path.join(ROOT, 'build/traced');

/** Runs `work(dir)` in an empty directory under `parent`, which is removed afterwards. */
export async function withScratchDir(parent, work) {
  const dir = fs.mkdtempSync(path.join(parent, 'traced-bench-'));
  try {
    return await work(dir);
  } finally {
    fs.rmSync(dir, { recursive: true, force: true });
  }
}
