// Public pprof and perf script files, against the values that other tools give for them.

import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';
import { convertFiles } from './support/cli.mjs';
import { statsOf, succeed } from './support/formats.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { readPprof, realPprof, topIn } from './support/pprof.mjs';
import { PUBLIC, sum, tableRows } from './support/public-figures.mjs';
import { importInSpeedscope } from './support/speedscope.mjs';

const UNITS = { nanoseconds: 'ns', bytes: 'bytes', cycles: 'count' };
const rows = tableRows('expected-new-formats.tsv').filter((row) =>
  /^(pprof|perf)$/.test(row.format),
);
const pprof = rows.length > 0 && realPprof();

function assertShare(weights, row) {
  const share = sum(weights.filter(([name]) => name === row.top).map(([, weight]) => weight));
  const error = share / sum(weights.map(([, weight]) => weight)) - row.top_self / row.total;
  assert.ok(Math.abs(error) < 0.005, `off by ${error}`);
}

for (const row of rows) {
  test(`${row.file} has its values`, async (t) => {
    const input = path.join(PUBLIC, row.file);
    const { samples, sampled, unit, functions } = await statsOf(input);
    assert.deepEqual(
      [samples, sampled, unit, functions[0].name, functions[0].self],
      [+row.count, +row.total, UNITS[row.unit], row.top, +row.top_self],
    );

    const outputs = await convertFiles([input]);
    const { profiles } = await importInSpeedscope(outputs.speedscope);
    const selves = [];
    for (const profile of profiles.filter((each) => !each.getName().startsWith('All threads'))) {
      profile.forEachFrame((frame) => selves.push([frame.name, frame.getSelfWeight()]));
    }
    assertShare(selves, row);
    await inPerfetto(t, outputs, (trace) =>
      assertShare(
        trace.samples().map(({ leaf }) => [leaf, 1]),
        row,
      ),
    );

    const copy = path.join(outputs.dir, 'out.pprof');
    await succeed(['convert', input, '-o', copy]);
    assert.equal(sum(readPprof(copy).rows.map(([, values]) => values.at(-1))), +row.total);
    await t.test('in the real pprof', { skip: !pprof && 'needs pprof or Go on PATH' }, () => {
      const top = topIn(pprof, copy, UNITS[row.unit]);
      assert.equal(sum([...top.values()].map(({ self }) => self)), +row.total);
      assert.deepEqual([[...top.keys()][0], top.get(row.top).self], [row.top, +row.top_self]);
    });
  });
}
