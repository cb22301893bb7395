// Recorded V8 profiles: the fixtures, and more of them if samples lie beside the checkout.

import fs from 'node:fs';
import path from 'node:path';
import { gunzipSync } from 'node:zlib';
import { ROOT, SAMPLES } from './paths.mjs';

const DIRS = [path.join(ROOT, 'tests/system/fixtures/v8'), path.join(SAMPLES, 'v8'), SAMPLES];

/** The file of that name, gzipped or not, and the options of a test that needs it. */
export function v8Recording(name) {
  const places = DIRS.flatMap((dir) => [name, `${name}.gz`].map((file) => path.join(dir, file)));
  const file = places.find((place) => fs.existsSync(place));
  return {
    file,
    needed: { skip: !file && 'needs the samples in ../shared' },
    /** One character for each byte, since a log need not be UTF-8. */
    text() {
      const bytes = fs.readFileSync(file);
      return (file.endsWith('.gz') ? gunzipSync(bytes) : bytes).toString('latin1');
    },
  };
}
