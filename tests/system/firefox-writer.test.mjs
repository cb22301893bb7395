// What the Firefox Profiler shows for our files.

import assert from 'node:assert/strict';
import path from 'node:path';
import test from 'node:test';
import { assertSameLines } from './support/assertions.mjs';
import { traced } from './support/cli.mjs';
import { asInput, B, event, processName, threadName, X } from './support/events.mjs';
import { inFirefoxProfiler } from './support/firefox-profiler.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';

async function toFirefox(input) {
  const output = path.join(scratchDir(), 'out.firefox.json');
  const { status, stderr } = await traced(['convert', scratchFile(asInput(input)), '-o', output]);
  assert.equal(status, 0, stderr);
  return output;
}

const inViewer = async (t, input, check) => inFirefoxProfiler(t, await toFirefox(input), check);

const us = (ms) => (ms === undefined ? ms : Math.round(ms * 1e6) / 1000);

test('a slice is an interval marker whose args are visible', (t) => {
  const args = { id: 7, url: '/cart "1"', ok: true, rows: { n: [1, 2] } };
  // To the viewer these names and keys would mean something.
  const special = { type: 'GCMajor', stack: 'none', name: 'x', startTime: 1 };
  const events = [
    event('i', 'first', 0),
    X('a', 2000, 100, { cat: 'db', args }),
    X('GCMajor', 2050, 100.5, { args: special }),
    B('open', 2200),
    event('i', 'last', 2300),
  ];
  return inViewer(t, events, async (viewer) => {
    const [thread] = await viewer.threads();
    const markers = await viewer.markers(thread);
    assert.deepEqual(
      markers.map((m) => [m.name, m.category, us(m.start), us(m.duration), m.fields]),
      [
        ['first', 'Other', 0, undefined, {}],
        ['a', 'db', 2000, 100, { id: '7', url: '/cart "1"', ok: 'true', rows: '{"n":[1,2]}' }],
        ['GCMajor', 'Other', 2050, 100.5, { ...special, startTime: '1' }],
        ['open', 'Other', 2200, 100, { traced: 'unfinished' }],
        ['last', 'Other', 2300, undefined, {}],
      ],
    );
  });
});

test('each process has its name, its threads and its counters', (t) => {
  const counter = (name, pid, values) =>
    values.map((value, i) => event('C', name, 1000 * i, { pid, args: { value } }));
  const events = [
    processName('shop'),
    threadName('loop'),
    X('a', 0, 3000),
    ...counter('heap', 1, [500, 900, 200]),
    processName('cache', { pid: 2 }),
    ...counter('keys', 2, [10, 40]),
  ];
  return inViewer(t, events, async (viewer) => {
    const threads = (await viewer.threads()).filter(({ markerCount }) => markerCount > 0);
    assert.deepEqual(
      threads.map(({ processName, pid, name, tid }) => [processName, pid, name, tid]),
      [['shop', '1', 'loop', 1]],
    );
    const range = ({ stats }) => stats.find(({ source }) => source === 'count-range').value;
    assert.deepEqual(
      (await viewer.counters()).map((c) => [
        c.processName,
        c.pid,
        c.name,
        c.rangeSampleCount,
        range(c),
      ]),
      [
        ['shop', '1', 'heap value', 3, 700],
        ['cache', '2', 'keys value', 2, 30],
      ],
    );
  });
});

// Names that look like the format's own spellings of a location.
const lookalikes = ['GET host:8080', 'f (a.js:1:2)', 'g (in libc)', 'std::sort', '0x1f'];
const folded = ['main;work 3', 'main 1', ...lookalikes.map((name) => `main;${name} 2`)];

test('the names of functions are read back as they were written', async () => {
  const file = await toFirefox(folded.join('\n'));
  const { stdout } = await traced(['convert', file, '--to', 'folded', '-o', '-']);
  assertSameLines(stdout.toString().trim().split('\n'), folded);
});

test('samples feed the call tree, under their own names', (t) => {
  return inViewer(t, folded.join('\n'), async (viewer) => {
    const [thread] = await viewer.threads();
    assert.deepEqual(
      await viewer.weights(thread),
      new Map([
        ['main', { self: 1, total: 14 }],
        ['work', { self: 3, total: 3 }],
        ...lookalikes.map((name) => [name, { self: 2, total: 2 }]),
      ]),
    );
  });
});

test('an empty recording loads', (t) =>
  inViewer(t, '[]', async (viewer) => {
    const [thread, ...others] = await viewer.threads();
    assert.deepEqual([thread.markerCount, others], [0, []]);
    assert.deepEqual(await viewer.weights(thread), new Map());
  }));
