// Where the tests find the executable, and where they may write.

import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
export const TRACED = path.resolve(process.env.TRACED || path.join(ROOT, 'build/traced'));
/** Other projects' samples, which are there only if a copy lies beside the checkout. */
export const SAMPLES = path.join(ROOT, '../shared/samples');

// One parent for all, so that a directory outlives every process that a test started in it.
const parent = fs.mkdtempSync(path.join(os.tmpdir(), 'traced-test-'));
process.on('exit', () => fs.rmSync(parent, { recursive: true, force: true }));

/** A new empty directory. */
export const scratchDir = () => fs.mkdtempSync(parent + path.sep);

/** A new file, alone in its directory. */
export function scratchFile(content, name = 'input') {
  const file = path.join(scratchDir(), name);
  fs.writeFileSync(file, content);
  return file;
}
