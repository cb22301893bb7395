// What a released build has stored opens whole in this one.
//
// fixtures/upgrade/spool-1.tar.gz holds spool format version 1. fixtures/upgrade/make.mjs made it
// with a build of commit cc9f807, from the events in input.mjs beside it:
//
//   out/    segment 1, finished in each of the six formats
//   state/  as kill -9 left it: segment 2 closed but not written, segment 3 open, and their carries
//
// It has no tailed file, whose mark names a device, an inode and a whole path. Never make it again
// with a later build: a release with a new format gets a fixture of its own.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { fileURLToPath } from 'node:url';
import { ENDS, HELLO, PARTS, SAMPLES } from './fixtures/upgrade/input.mjs';
import { assertHolds, assertSameLines, named, names } from './support/assertions.mjs';
import { convertFiles } from './support/cli.mjs';
import { snapshot, startControlled } from './support/controlled.mjs';
import { ANY_TCP_PORT } from './support/daemon.mjs';
import { EPOCH_NS } from './support/events.mjs';
import { statsOf, SUFFIXES } from './support/formats.mjs';
import { scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { expectedSlices, toNs } from './support/reference.mjs';

const FIXTURE = fileURLToPath(new URL('fixtures/upgrade/spool-1.tar.gz', import.meta.url));

function unpacked() {
  const dir = scratchDir();
  execFileSync('tar', ['-xzf', FIXTURE, '--no-same-owner', '--touch', '-C', dir]);
  return dir;
}

function startOn(t, dir) {
  const listen = [{ address: ANY_TCP_PORT, name: 'events', clock: 'keep' }];
  return startControlled(t, { listen, state: 'state' }, dir);
}

const isCarried = ({ name }) => name.startsWith('carried');

/** All but the slices of the parts with these numbers. */
function assertTheRest(trace, parts) {
  const events = parts.flatMap((n) => PARTS[n]);
  assertSameLines(
    trace
      .samples()
      .filter(({ stack }) => stack !== '(idle)')
      .map(({ ts, stack }) => `${ts} ${stack}`),
    parts.flatMap((n) => SAMPLES[n]).map(({ ts, sf }) => `${toNs(ts)} ${sf}`),
  );
  assertSameLines(
    trace.arrows().map(({ from, to }) => `${from.name} ${to.name}`),
    events.filter((e) => e.flow_out).map(({ name }) => `${name} ${name.replace('tail', 'head')}`),
  );
  const values = trace.counters().map(({ ts, value }) => `${ts} ${value}`);
  for (const { ts, args } of events.filter((e) => e.ph === 'C')) {
    assert.equal(values.filter((value) => value === `${toNs(ts)} ${args.used}`).length, 1);
  }
  for (const { name } of events.filter((e) => e.ph === 'B' && e.tts)) {
    const { threadDur, process, thread } = named(trace.slices, name);
    assert.deepEqual([threadDur, process, thread], [4000n, 'shop', 'main']);
  }
}

test('the fixture is of version 1', () => {
  const state = path.join(unpacked(), 'state');
  const files = fs.readdirSync(state).sort();
  assert.deepEqual(files, [
    ...['000002.carry', '000002.segment', '000003.carry', '000003.segment'],
    'cursors',
  ]);
  for (const file of files) {
    assert.equal(fs.readFileSync(path.join(state, file)).readUInt32LE(4), 1, file);
  }
});

test("a killed release's spool is finished, and its open slices can still end", async (t) => {
  const daemon = await startOn(t, unpacked());
  await daemon.untilSegments(3);
  await daemon.send([HELLO, ...ENDS]);
  const segments = await daemon.stop();
  assert.doesNotMatch(daemon.stderr, /error|warning|damaged/);
  assert.equal(segments.length, 4);

  await inPerfetto(t, segments, (...traces) => {
    for (const n of [1, 2]) {
      const own = traces[n].slices.filter((slice) => !isCarried(slice));
      assertSameLines(names(own), names(expectedSlices(PARTS[n])));
      assertTheRest(traces[n], [n]);
    }
    for (const name of ['carried', 'carried async']) {
      const pieces = traces.map(({ slices }) => named(slices, name));
      assert.equal(
        pieces.reduce((sum, { dur }) => sum + dur, 0n),
        4_000_000n,
      );
    }
  });

  // Old and new files join, value for value.
  await assertHolds(t, await convertFiles(['--strict', daemon.out]), [...PARTS.flat(), ...ENDS], {
    alsoInPerfetto: (trace) => assertTheRest(trace, [0, 1, 2]),
  });
});

test("a snapshot reaches back into a release's segments", async (t) => {
  const daemon = await startOn(t, unpacked());
  await daemon.untilSegments(3);
  await inPerfetto(t, await snapshot(daemon, '--last', '5000w'), ({ slices }) =>
    assertSameLines(names(slices), names(expectedSlices(PARTS.flat()))),
  );
});

// The slices, instants, counter values and samples that each format keeps of the first segment.
// Equal samples are one in speedscope and folded stacks, and Chrome's have `(idle)` in a gap.
const KEPT = {
  perfetto: [12, 1, 1, 3],
  speedscope: [12, 0, 0, 1],
  firefox: [12, 1, 1, 3],
  chrome: [12, 1, 1, 4],
  ndjson: [12, 1, 1, 4],
  folded: [0, 0, 0, 1],
};

for (const [format, counts] of Object.entries(KEPT)) {
  test(`a release's ${format} file is read whole`, async (t) => {
    const out = path.join(unpacked(), 'out');
    const name = fs.readdirSync(out).find((file) => file.endsWith(`-000001${SUFFIXES[format]}`));
    const file = path.join(out, name);
    const { slices, instants, counter_values, samples, lost, functions } = await statsOf(file);
    assert.deepEqual([slices, instants, counter_values, samples, lost], [...counts, 0]);
    assert.deepEqual(
      names(functions)
        .filter((f) => f !== '(idle)')
        .sort(),
      ['finished', 'main'],
    );

    const outputs = await convertFiles(['--strict', file]);
    if (format === 'folded') return;
    await inPerfetto(t, outputs, (trace) => {
      const keepsAll = ['perfetto', 'chrome', 'ndjson'].includes(format);
      const shiftNs = keepsAll ? 0n : EPOCH_NS - named(trace.slices, 'carried').ts;
      const lines = (list, shift) =>
        list
          .filter((slice) => !isCarried(slice) && (slice.dur > 0n || format !== 'speedscope'))
          .map((s) => [s.name, s.ts + shift, s.dur, keepsAll && Object.entries(s.args).sort()])
          .map(String);
      assertSameLines(lines(trace.slices, shiftNs), lines(expectedSlices(PARTS[0]), 0n));
      if (keepsAll) assertTheRest(trace, [0]);
    });
  });
}
