// What a released build has stored opens whole in this one.
//
// fixtures/upgrade/spool-2.tar.gz holds spool version 2 and batch version 1. make.mjs beside it made
// it with a build of commit fef229a, from the events in input.mjs. Each directory is as kill -9
// left it:
//
//   spool/     segment 1 finished in six formats, segment 2 closed but not written, segment 3 open
//   tail/      a v8.log whose start is punched out, its offset and its code map
//   incident/  an incident whose window is not over
//   fleet/     segment 1 as a batch in broker/, segment 2 in the outbox, segment 3 open
//
// collector-2.tar.gz, by make-collector.mjs and the same build, is a collector that was killed with
// the batch of fleet/broker/ in its open segment.
//
// Never make them again with a later build: a release with a new format gets a fixture of its own.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { fileURLToPath } from 'node:url';
import {
  ENDS,
  HELLO,
  IN_INCIDENT,
  PARTS,
  SAMPLES,
  TICKS,
  TRIGGER,
} from './fixtures/upgrade/input.mjs';
import { rebindTailedFile } from './fixtures/upgrade/rebind.mjs';
import { assertHolds, assertSameLines, named, names } from './support/assertions.mjs';
import { convertFiles } from './support/cli.mjs';
import { snapshot, startControlled } from './support/controlled.mjs';
import { ANY_TCP_PORT } from './support/daemon.mjs';
import { EPOCH_NS } from './support/events.mjs';
import { statsOf, SUFFIXES } from './support/formats.mjs';
import {
  forwardAll,
  startCollector,
  startHost,
  startServer,
  untilDrained,
} from './support/nats.mjs';
import { scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { expectedSlices, toNs } from './support/reference.mjs';
import { assertSequences, tickLines } from './support/sequences.mjs';

function unpacked(name = 'spool', fixture = 'spool-2') {
  const file = fileURLToPath(new URL(`fixtures/upgrade/${fixture}.tar.gz`, import.meta.url));
  const dir = scratchDir();
  execFileSync('tar', ['-xzf', file, '--no-same-owner', '--touch', '-C', dir, name]);
  return path.join(dir, name);
}

const listen = [{ address: ANY_TCP_PORT, name: 'events', clock: 'keep' }];

const startOn = (t, dir, more) => startControlled(t, { listen, state: 'state', ...more }, dir);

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
    assert.deepEqual([threadDur, process.match(/shop/)?.[0], thread], [4000n, 'shop', 'main']);
  }
}

test('the fixture is of version 2', () => {
  const state = path.join(unpacked(), 'state');
  const files = fs.readdirSync(state).sort();
  assert.deepEqual(files, [
    ...['000001.segment', '000002.carry', '000002.segment', '000003.carry', '000003.segment'],
    'cursors',
  ]);
  for (const file of files) {
    assert.equal(fs.readFileSync(path.join(state, file)).readUInt32LE(4), 2, file);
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

test('a tailed log goes on from its offset, with the names in its saved code map', async (t) => {
  const dir = unpacked('tail');
  const log = path.join(
    dir,
    fs.readdirSync(dir).find((name) => name.endsWith('.log')),
  );
  rebindTailedFile(dir, log);
  fs.appendFileSync(log, tickLines('f', TICKS, TICKS + 10));

  // The newest segment has no events, so blocks of the new version are added to it.
  const daemon = await startOn(t, dir, { tail: [{ path: '*.log', clock: 'keep', owned: true }] });
  await daemon.untilReceived(10);
  await assertSequences(t, await daemon.stop(), { f: TICKS + 10 });
  assert.doesNotMatch(daemon.stderr, /error|warning|damaged/);
});

test('a pending incident is written, and starts at the same event of a block', async (t) => {
  const outputs = [{ dir: 'out', trigger: TRIGGER }];
  const daemon = await startOn(t, unpacked('incident'), { outputs });
  await assertHolds(t, await daemon.stopWithOneSegment(), IN_INCIDENT);
});

/** Publishes the batch that the host in `dir` had sent, and waits until a collector has it. */
async function publishOldBatch(server, dir) {
  await untilDrained(server);
  const [subject] = fs.readdirSync(path.join(dir, 'broker'));
  const batch = fs.readFileSync(path.join(dir, 'broker', subject));
  assert.equal(batch.readUInt32LE(4), 1);
  await server.publish(subject, batch);
  await untilDrained(server);
}

/** Once the host in `dir` has run with `config`, the collector has each of its events once. */
async function assertHostIsCollected(t, server, collector, dir, config) {
  const host = await startHost(t, server.url, { listen, host: 'web', ...config }, dir);
  await forwardAll(host);
  await untilDrained(server);
  await collector.stop();
  await inPerfetto(t, await convertFiles(['--strict', collector.out]), (trace) => {
    const lines = (slices) =>
      slices
        .filter((slice) => !isCarried(slice))
        .map((s) => String([s.name, s.ts, s.dur, Object.entries(s.args).sort()]));
    assertSameLines(lines(trace.slices), lines(expectedSlices(PARTS.flat())));
    assertTheRest(trace, [0, 1, 2]);
    assert.equal(trace.lost, 0);
  });
}

test('a collector takes old batches, an old outbox and new batches of one host', async (t) => {
  const dir = unpacked('fleet');
  const server = await startServer(t);
  const collector = await startCollector(t, server.url);
  await publishOldBatch(server, dir);
  await assertHostIsCollected(t, server, collector, dir);
});

test("a collector knows a release's repeats, and its host may gain keep_trace", async (t) => {
  const [dir, state] = [unpacked('fleet'), unpacked('collector', 'collector-2')];
  const server = await startServer(t);
  const collector = await startCollector(t, server.url, { state: 'state' }, state);
  await publishOldBatch(server, dir);
  assert.equal((await collector.report()).collect.batches_repeated, 1);
  await assertHostIsCollected(t, server, collector, dir, { rules: [{ keep_trace: 'error' }] });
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
