// The decoder that stands in for Perfetto gives what Perfetto does.

import assert from 'node:assert/strict';
import path from 'node:path';
import test from 'node:test';
import { convertFiles } from './support/cli.mjs';
import { ROOT, scratchFile } from './support/paths.mjs';
import { importInPerfetto } from './support/perfetto.mjs';
import { decodePerfetto } from './support/perfetto-decoder.mjs';
import { NEEDS_PERFETTO } from './support/trace-processor.mjs';

const fixture = (name) => path.join(ROOT, 'tests/system/fixtures', name);
const COUNTERS = [
  { ph: 'M', name: 'process_labels', pid: 1, args: { labels: 'eu' } },
  { ph: 'C', name: 'heap', pid: 1, ts: 2, args: { used: 1.5, free: -3 } },
  { ph: 'C', name: 'heap', pid: 1, ts: 1, args: { used: 7 } },
];
const CASES = [
  [fixture('recordings/chrome.json.gz'), ['slices', 'arrows']],
  [fixture('v8/deopt-node20.log.gz'), ['slices', 'samples']],
  [scratchFile(JSON.stringify(COUNTERS)), ['counters', 'labels']],
];

/** Without the numbers that Perfetto gives out itself. */
const plain = (row) =>
  typeof row === 'string'
    ? row
    : {
        ...row,
        ...{ id: 0, trackId: 0, argSet: 0 },
        ...(row.from && { from: plain(row.from), to: plain(row.to) }),
      };

for (const [input, tables] of CASES) {
  test(`the decoder agrees with Perfetto on ${tables.join(' and ')}`, NEEDS_PERFETTO, async () => {
    const { perfetto } = await convertFiles([input]);
    const [real, decoded] = [await importInPerfetto(perfetto), decodePerfetto(perfetto)];
    for (const table of tables) {
      const [expected, actual] = [real[table](), decoded[table]()];
      assert.ok(expected.length > 0, `no ${table}`);
      expected.forEach((row, i) => assert.deepEqual(plain(actual[i]), plain(row)));
      assert.equal(actual.length, expected.length);
    }
  });
}
