// The daemon's Chrome and NDJSON files join again, as its Perfetto files do.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { outline } from './support/assertions.mjs';
import { convertFiles } from './support/cli.mjs';
import { snapshot, startControlled } from './support/controlled.mjs';
import { B, E, event, processName, X } from './support/events.mjs';
import { statsOf } from './support/formats.mjs';
import { listedFiles } from './support/listing.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { sample, withSamples } from './support/sampled.mjs';

const START = Date.now() * 1000;
const at = (events) => events.map((e) => ({ ...e, ts: START + (e.ts ?? 0) }));
const request = (ph, ts) => event(ph, 'request', ts, { cat: 'net', id: 'r-1' });
const arrow = (ts) => [
  X('send', ts, 2),
  event('s', 'hop', ts + 1, { id: ts }),
  X('receive', ts + 3, 2, { pid: 2 }),
  event('f', 'hop', ts + 4, { id: ts, pid: 2, bp: 'e' }),
];

const SEGMENTS = [
  [
    { ...processName('api'), pid: 1 },
    B('hung', 0, { pid: 2 }),
    B('walk', 0, { args: { from: 'a' } }),
    B('walk', 0),
    B('outer', 0, { tid: 2 }),
    B('inner', 0, { tid: 2 }),
    request('b', 1),
    ...arrow(10),
  ],
  [...arrow(20), E('walk', 30)],
  [E('inner', 30, { tid: 2 }), E('outer', 30, { tid: 2 }), request('e', 50)],
].map(at);
const LAST = at([E('walk', 60, { args: { status: 200 } })]);

function assertWhole(trace) {
  const origin = BigInt(START) * 1000n;
  const on = (pid, tid) => {
    const slices = trace.slices.filter((s) => s.pid === pid && s.tid === tid);
    return outline(slices, origin);
  };
  assert.deepEqual(on(1, 1), ['walk 0 60', '>walk 0 30', '>>send 10 2', '>>send 20 2']);
  assert.deepEqual(on(1, 2), ['outer 0 30', '>inner 0 30']);
  assert.deepEqual(on(1, null), ['request 1 49']);
  assert.deepEqual(on(2, 1).slice(1), ['>receive 13 2', '>receive 23 2']);
  assert.equal(trace.slices.length, 10);
  assert.equal(trace.slices.find(({ name }) => name === 'hung').dur, -1n);
  assert.deepEqual(trace.slices.find(({ dur }) => dur === 60_000n).args, {
    from: 'a',
    status: 200n,
  });
  assert.deepEqual(
    trace.arrows().map(({ from, to }) => to.ts - from.ts),
    [3000n, 3000n],
  );
}

for (const format of ['chrome', 'ndjson']) {
  test(`slices that rotation cut are whole again from ${format} files`, async (t) => {
    const outputs = [{ dir: 'out', formats: [format] }];
    const daemon = await startControlled(t, { look_back: '0', outputs });
    const files = [];
    for (const events of SEGMENTS) {
      await daemon.send(events);
      files.push(...(await daemon.flush()));
    }
    await daemon.send(LAST);
    await inPerfetto(t, await snapshot(daemon), assertWhole);
    files.push(...(await daemon.flush()));

    const joined = scratchFile(files.map((file) => fs.readFileSync(file)).join(''));
    for (const inputs of [[daemon.out], [...files].reverse(), [joined]]) {
      await inPerfetto(t, await convertFiles([...inputs, '--strict']), assertWhole);
    }
    assert.equal((await statsOf(daemon.out)).slices, 10);
  });
}

test('an arrow crosses files, whichever of its ends comes first', async (t) => {
  const daemon = await startControlled(t, { outputs: [{ dir: 'out', formats: ['ndjson'] }] });
  const [early, late] = [arrow(10), arrow(20)];
  await daemon.send(at([...early.slice(0, 2), ...late.slice(2)]));
  await daemon.flush();
  await daemon.send(at([...early.slice(2), ...late.slice(0, 2)]));
  await daemon.flush();
  await inPerfetto(t, await convertFiles([daemon.out]), (trace) => {
    const lengths = trace.arrows().map(({ from, to }) => to.ts - from.ts);
    assert.deepEqual([lengths, trace.slices.length], [[3000n, 3000n], 4]);
  });
});

test('samples stay with their processes', async (t) => {
  const daemon = await startControlled(t, { outputs: [{ dir: 'out', formats: ['ndjson'] }] });
  const samples = [1, 2].flatMap((pid) => [0, 9].map((ts) => sample(`f${pid}`, ts, { pid })));
  await daemon.send([1, 2].map((pid) => ({ ...processName(`app ${pid}`), pid })));
  await daemon.send(withSamples(samples));
  await inPerfetto(t, await convertFiles(await daemon.flush()), (trace) => {
    const read = trace.samples().map(({ process, stack }) => `${process} ${stack}`);
    assert.deepEqual(read.sort(), ['app 1 f1', 'app 1 f1', 'app 2 f2', 'app 2 f2']);
  });
});

test('the processes of converted files stay apart', async () => {
  const { events, metadata } = await listedFiles([scratchFile(JSON.stringify([X('a', 0, 1)]))]);
  const copy = () => scratchFile(JSON.stringify([...metadata, ...events]));
  const both = await listedFiles([copy(), copy()]);
  assert.equal(new Set(both.events.map(({ pid }) => pid)).size, 2);
});
