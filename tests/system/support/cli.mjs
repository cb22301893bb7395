// Runs the commands that end by themselves.

import assert from 'node:assert/strict';
import path from 'node:path';
import { asInput } from './events.mjs';
import { scratchDir, scratchFile, TRACED } from './paths.mjs';
import { run } from './process.mjs';

export const traced = (args, options) => run(TRACED, args, { cwd: scratchDir(), ...options });

/** The paths of one trace in each format. */
export const outputsAt = (stem) => ({
  perfetto: `${stem}.pftrace`,
  speedscope: `${stem}.speedscope.json`,
});

/** Runs `traced convert ARGS` to both formats. Resolves to the outputs and how it ended. */
export async function tryConvert(args, options) {
  const dir = scratchDir();
  const outputs = outputsAt(path.join(dir, 'out'));
  const flags = Object.values(outputs).flatMap((file) => ['-o', file]);
  return { dir, ...outputs, ...(await traced(['convert', ...args, ...flags], options)) };
}

/** As tryConvert, which must succeed. */
export async function convertFiles(args, options) {
  const result = await tryConvert(args, options);
  assert.equal(result.status, 0, result.stderr);
  return result;
}

/** Converts inputs given as events, text or bytes, each from a file named `input`. */
export const convert = (...inputs) =>
  convertFiles(inputs.map((input) => scratchFile(asInput(input))));
