// What `traced convert --to ndjson` makes of some inputs.

import assert from 'node:assert/strict';
import { traced } from './cli.mjs';
import { asInput } from './events.mjs';
import { scratchFile } from './paths.mjs';

/** Resolves to the files' events, their metadata apart, and what was printed. */
export async function listedFiles(args, options) {
  const result = await traced(['convert', ...args, '-o', '-', '--to', 'ndjson'], options);
  assert.equal(result.status, 0, result.stderr);
  const all = String(result.stdout)
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
  return {
    events: all.filter(({ ph }) => ph !== 'M'),
    metadata: all.filter(({ ph }) => ph === 'M'),
    stderr: result.stderr,
  };
}

/** The same for inputs given as events, text or bytes. */
export const listed = (...inputs) => listedFiles(inputs.map((i) => scratchFile(asInput(i))));
