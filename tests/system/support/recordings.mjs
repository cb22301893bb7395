// Traces of real producers, recorded on first use and then kept in the build directory.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { parse } from './json.mjs';
import { ROOT } from './paths.mjs';

const DIR = path.join(ROOT, 'build/recordings/1');

export const PRODUCERS = ['node', 'clang', 'cmake', 'chrome'];

/** The file as the producer wrote it, the same events as NDJSON, and those events. */
export function recording(producer) {
  const original = path.join(DIR, `${producer}.json`);
  const lines = path.join(DIR, `${producer}.ndjson`);
  if (!fs.existsSync(original) || !fs.existsSync(lines)) {
    execFileSync(path.join(ROOT, 'tests/record-traces'), [DIR, producer], {
      env: { ...process.env, SCALE: '1' },
    });
  }
  const events = fs.readFileSync(lines, 'utf8').trimEnd().split('\n').map(parse);
  assert.ok(events.length > 1000, `${lines} is too short to be a whole recording`);
  return { original, lines, events };
}
