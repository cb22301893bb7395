// Traces of real producers, unpacked from fixtures/recordings.

import fs from 'node:fs';
import path from 'node:path';
import { gunzipSync } from 'node:zlib';
import { parse } from './json.mjs';
import { asNdjson } from './ndjson.mjs';
import { ROOT, scratchFile } from './paths.mjs';

const DIR = path.join(ROOT, 'tests/system/fixtures/recordings');

export const PRODUCERS = ['node', 'clang', 'cmake', 'chrome'];

const unpacked = (name) => gunzipSync(fs.readFileSync(path.join(DIR, `${name}.gz`)));

/** The file as the producer wrote it, the same events as NDJSON, and those events. */
export function recording(producer) {
  const original = unpacked(`${producer}.json`);
  const lines = asNdjson(original);
  return {
    original: scratchFile(original, `${producer}.json`),
    lines: scratchFile(lines, `${producer}.ndjson`),
    events: lines.toString().trimEnd().split('\n').map(parse),
  };
}

/** A file with a protobuf trace of Chromium's start. */
export const chromiumTrace = () => scratchFile(unpacked('chromium.pftrace'), 'chromium.pftrace');
