// --last, --since, --until and --trace on saved files, on a directory and on a running daemon.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import test from 'node:test';
import { assertSameLines, names } from './support/assertions.mjs';
import { convertFiles, traced } from './support/cli.mjs';
import { snapshot, startControlled } from './support/controlled.mjs';
import { newUnixAddress } from './support/daemon.mjs';
import { B, E, event, ndjson, onWallClock, X } from './support/events.mjs';
import { statsOf, succeed } from './support/formats.mjs';
import { post, request, span } from './support/otlp.mjs';
import { scratchFile, TRACED } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Child, until } from './support/process.mjs';
import { sample, withSamples } from './support/sampled.mjs';

process.env.TZ = 'UTC';

const SECOND = 1e6;
/** onWallClock() starts at 2023-11-14 22:13:20 UTC. */
const at = (seconds) => `${1_700_000_000 + seconds}`;
const between = (since, end) => ['--since', at(since), '--until', at(end)];
const counted = ({ spans }) => Object.fromEntries(spans.map((s) => [s.name, s.total_ns / 1e9]));

const assertShows = (t, outputs, expected) =>
  inPerfetto(t, outputs, ({ slices }) => assertSameLines(names(slices), expected));

const saved = scratchFile(
  ndjson(
    onWallClock([
      X('ends at the edge', 5 * SECOND, 5 * SECOND, { tid: 2 }),
      B('crosses', 8 * SECOND),
      E('crosses', 12 * SECOND),
      X('starts at the edge', 10 * SECOND, 15 * SECOND, { tid: 2 }),
      event('i', 'mark', 19 * SECOND),
      X('next', 20 * SECOND, SECOND),
    ]),
  ),
);

test('a slice shows whole in each window it overlaps, and counts where it starts', async (t) => {
  assert.deepEqual(counted(await statsOf(saved, '--until', at(10))), {
    'ends at the edge': 5,
    crosses: 4,
  });
  assert.deepEqual(counted(await statsOf(saved, ...between(10, 20))), { 'starts at the edge': 15 });
  assert.deepEqual(counted(await statsOf(saved, '--since', at(20))), { next: 1 });
  const outputs = await convertFiles([saved, '--last', '10s', '--until', at(20)]);
  await assertShows(t, outputs, ['crosses', 'starts at the edge', 'mark']);
});

test("a time of day is the recording's, in the zone that TZ names", async () => {
  const args = ['stats', '--json', saved, '--since', '03:43:40', '--until', '03:44'];
  const { stdout } = await succeed(args, { env: { TZ: 'IST-5:30' } });
  assert.deepEqual(counted(JSON.parse(stdout)), { next: 1 });
  assert.match((await succeed(args)).stderr, /no events from 2023-11-14 03:43:40/);
});

test("a span's own events go with it", async () => {
  const { startTimeUnixNano: start } = span('');
  const events = [{ name: 'retry', timeUnixNano: `${BigInt(start) + 5_000_000_000n}` }];
  const input = scratchFile(JSON.stringify(request([span('slow', { dur: 9 * SECOND, events })])));
  const edge = `${BigInt(start) + 1_000_000_000n}`;
  assert.equal((await statsOf(input, '--until', edge)).instants, 1);
  assert.equal((await statsOf(input, '--since', edge)).instants, 0);
});

test('a bad window is refused', async () => {
  for (const [args, message] of [
    [['stats', saved, '--since', 'lunch'], /--since: "lunch" is not a time/],
    [['stats', saved, '--since', '03:12', '--until', '03:11'], /not before --until/],
    [['open', saved, '--last', '5m', '--since', '03:12'], /--last or --since, not both/],
    [['stats', saved, '--control', 'none.sock'], /not both/],
    [['snapshot', '-o', 'x.json', '--since', '03:12', '--to', '03:13'], /give one pair/],
    [['diff', saved, '--before', '02:00', '--after', '03:00..04:00'], /--before takes two times/],
    [['diff', saved, '--before', '02:00..03:00'], /both --before and --after/],
    [['diff', '-', '--before', '..03:00', '--after', '03:00..'], /a pipe/],
  ]) {
    const { status, stderr } = await traced(args);
    assert.equal(status, 2, stderr);
    assert.match(stderr, message);
  }
});

const traceOf = (id) => ({ args: { trace_id: id } });
/** Each but the last becomes a file. */
const SEGMENTS = [
  [X('early', 0, SECOND, traceOf('req-1')), sample('before', SECOND / 2)],
  [B('request', 10 * SECOND, traceOf('req-17')), X('parse', 11 * SECOND, SECOND)],
  [sample('work', 21 * SECOND), sample('elsewhere', 21 * SECOND, { tid: 2 })],
  [X('render', 30 * SECOND, SECOND), E('request', 32 * SECOND), sample('after', 33 * SECOND)],
  [X('late', 40 * SECOND, SECOND, traceOf('req-18'))],
  [X('spooled', 50 * SECOND, SECOND), X('delayed', 2 * SECOND, SECOND)],
];

test('windows and traces reach across files and the spool', async (t) => {
  const daemon = await startControlled(t, { look_back: '0s' });
  const dir = path.join(daemon.dir, 'out');
  const files = [];
  let sent = 0;
  for (const events of SEGMENTS) {
    if (sent) files.push((await daemon.flush()).find((file) => file.endsWith('.pftrace')));
    await daemon.send(withSamples(onWallClock(events)));
    await daemon.untilReceived((sent += events.length));
  }
  const control = ['--control', daemon.control];

  await t.test('a cut slice counts once, with its whole length', async () => {
    for (const input of [[dir], control]) {
      assert.deepEqual(counted(await statsOf(...input, ...between(5, 15))), {
        request: 22,
        parse: 1,
      });
      assert.deepEqual(counted(await statsOf(...input, ...between(15, 35))), { render: 1 });
    }
    assert.deepEqual(counted(await statsOf(dir, '--since', '22:14')), { late: 1 });
  });

  await t.test('the daemon gives each event once, by its own time', async (t) => {
    assert.equal((await statsOf(...control, '--since', at(0))).slices, 7);
    assert.equal((await statsOf(...control)).slices, 0);
    const outputs = await snapshot(daemon, ...between(0, 5));
    await assertShows(t, outputs, ['early', 'delayed']);
  });

  await t.test("a trace has its thread's samples from during its spans", async () => {
    for (const input of [[dir], control]) {
      const stats = await statsOf(...input, '--trace', 'req-17');
      assert.deepEqual(counted(stats), { request: 22, parse: 1, render: 1 });
      assert.equal(stats.samples, 1);
    }
    assert.deepEqual(counted(await statsOf(dir, '--trace', 'req-1')), { early: 1 });
    assert.match((await traced(['stats', dir, '--trace', 'req'])).stderr, /several trace ids/);
    assert.match((await traced(['stats', dir, '--trace', 'job'])).stderr, /no trace id starts/);
  });

  await t.test('open goes from an id to the waterfall', async (t) => {
    const flags = ['--trace', 'req-17', '--port', '0', '--no-browser'];
    const child = new Child(TRACED, ['open', ...control, ...flags]);
    t.after(() => child.kill());
    let stdout = '';
    child.process.stdout.on('data', (chunk) => (stdout += chunk));
    await until(
      () => /^http.*\n/m.test(stdout),
      () => `the link:\n${child.stderr}`,
    );
    const response = await fetch(decodeURIComponent(/http%3A[^&\n]*/.exec(stdout)[0]), {
      headers: { origin: new URL(/^http.*/m.exec(stdout)[0]).origin },
    });
    const perfetto = scratchFile(Buffer.from(await response.arrayBuffer()), 'served.pftrace');
    await assertShows(t, { perfetto }, ['request', 'parse', 'render']);
    await inPerfetto(t, { perfetto }, ({ samples }) =>
      assert.deepEqual(
        samples().map(({ frames }) => frames),
        [['work']],
      ),
    );
  });

  await t.test('a damaged file costs a window or a trace nothing', async () => {
    fs.writeFileSync(path.resolve(daemon.dir, files[0]), 'no trace\n');
    assert.deepEqual(counted(await statsOf(dir, '--trace', 'req-18')), { late: 1 });
    assert.deepEqual(counted(await statsOf(dir, ...between(35, 45))), { late: 1 });
  });
});

test('an OTLP span takes the samples of all threads of its process, and of no other', async (t) => {
  const listen = [newUnixAddress(), `otlp:${newUnixAddress()}`];
  const daemon = await startControlled(t, { listen, look_back: '0s' });
  const { pid } = process;
  const slow = span('slow', { dur: 2 * SECOND });
  const start = Number(BigInt(slow.startTimeUnixNano) / 1000n);
  const samples = [
    sample('main', start + 1000, { pid, tid: pid }),
    sample('worker', start + SECOND, { pid, tid: pid + 1 }),
    sample('later', start + 2 * SECOND, { pid, tid: pid }),
    sample('neighbor', start + 1000, { pid: pid + 1 }),
  ];
  const resource = { 'service.name': 'shop', 'host.name': os.hostname(), 'process.pid': `${pid}` };
  await post(listen[1], request([span('other', { id: 2 })], resource));
  await daemon.send(withSamples(samples));
  await daemon.untilReceived(samples.length + 1);
  await daemon.flush();
  await post(listen[1], request([slow], resource));
  await daemon.untilReceived(samples.length + 2);
  const flags = ['--trace', slow.traceId];
  assert.equal((await statsOf('--control', daemon.control, ...flags)).samples, 2);
  await daemon.flush();
  assert.equal((await statsOf(path.join(daemon.dir, 'out'), ...flags)).samples, 2);
});

for (const format of ['perfetto', 'ndjson']) {
  test(`a cut slice that is no request keeps its length in a window of ${format} files`, async (t) => {
    const daemon = await startControlled(t, { outputs: [{ dir: 'out', formats: [format] }] });
    const job = { tid: 2 };
    let sent = 0;
    for (const events of [
      [X('a', 0, SECOND, traceOf('a')), B('outer', SECOND, job), B('inner', 2 * SECOND, job)],
      [X('b', 10 * SECOND, SECOND, traceOf('b'))],
      [X('c', 20 * SECOND, SECOND, traceOf('c')), E('inner', 22 * SECOND, job)],
      [X('d', 30 * SECOND, SECOND, traceOf('d')), E('outer', 31 * SECOND, job)],
    ]) {
      await daemon.send(onWallClock(events));
      await daemon.untilReceived((sent += events.length));
      await daemon.flush();
    }
    const dir = path.join(daemon.dir, 'out');
    assert.deepEqual(counted(await statsOf(dir, ...between(1, 3))), { outer: 30, inner: 20 });
    assert.deepEqual(counted(await statsOf(dir, ...between(3, 25))), { b: 1, c: 1 });
  });
}

test('a trace with more separate spans than the limit loses no sample', async () => {
  const count = 140_000;
  const spans = Array.from({ length: count }, (_, i) => X('step', 10 * i, 5, traceOf('long')));
  const samples = [0, count / 2, count - 1, count + 5].map((i) => sample('f', 10 * i + 1));
  const input = scratchFile(withSamples([...spans, ...samples]));
  assert.equal((await statsOf(input, '--trace', 'long')).samples, 3);
});
