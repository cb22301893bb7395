// A compressed Perfetto file is no larger than what it was made from, gzipped.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import zlib from 'node:zlib';
import { startConfigured } from './support/configured.mjs';
import { statsOf, succeed } from './support/formats.mjs';
import { scratchDir } from './support/paths.mjs';
import { PRODUCERS, recording } from './support/recordings.mjs';

for (const producer of PRODUCERS) {
  test(`compressed Perfetto files are no larger than the gzipped trace of ${producer}`, async (t) => {
    const { lines } = recording(producer);
    const input = fs.readFileSync(lines);
    const limit = zlib.gzipSync(input, { level: 6 }).length;
    const { slices } = await statsOf(lines);

    async function assertWholeAndSmall(files) {
      assert.equal((await statsOf(...files)).slices, slices);
      const bytes = files.reduce((sum, file) => sum + fs.statSync(file).size, 0);
      assert.ok(bytes <= limit, `${bytes} bytes, from ${limit} gzipped`);
    }

    await t.test('from convert', async () => {
      const file = path.join(scratchDir(), 'out.pftrace.gz');
      await succeed(['convert', '--strict', lines, '-o', file]);
      await assertWholeAndSmall([file]);
    });

    await t.test('from the daemon', async (t) => {
      const outputs = [{ dir: 'out', formats: ['perfetto'], compress: true }];
      const daemon = await startConfigured(t, { outputs });
      await daemon.send(input);
      await daemon.stop();
      await assertWholeAndSmall(daemon.files().map((name) => path.join(daemon.out, name)));
    });
  });
}
