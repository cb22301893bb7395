// Every version of the Gecko format gives the same model.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { convert, traced, tryConvert } from './support/cli.mjs';
import { inFirefoxProfiler } from './support/firefox-profiler.mjs';
import { CHILD_DELAY_MS, geckoProfile, START_MS } from './support/gecko.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';

const [OLDEST, NEWEST] = [3, 36];
const msOf = (us) => (us - START_MS * 1000) / 1000;

async function dump(profile) {
  const input = scratchFile(JSON.stringify(profile));
  const { status, stdout, stderr } = await traced([
    'convert',
    input,
    '--strict',
    '--to',
    'ndjson',
    '-o',
    '-',
  ]);
  assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  return stdout
    .toString()
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

/** A line `ms stack` for each sample of a thread. */
function samplesOf(events) {
  const [start, ...chunks] = events.filter(({ ph }) => ph === 'P').map(({ args }) => args.data);
  const nodes = new Map(
    chunks.flatMap((chunk) => chunk.cpuProfile.nodes).map((node) => [node.id, node]),
  );
  const stackOf = (id) => {
    const {
      parent,
      callFrame: { functionName, url, lineNumber, columnNumber },
    } = nodes.get(id);
    const place = lineNumber < 0 ? url : `${url}:${lineNumber + 1}:${columnNumber + 1}`;
    return parent ? [...stackOf(parent), place ? `${functionName} <${place}>` : functionName] : [];
  };
  let us = start.startTime;
  return chunks.flatMap(({ cpuProfile, timeDeltas }) =>
    cpuProfile.samples.map((id, i) => `${msOf((us += timeDeltas[i]))} ${stackOf(id).join(';')}`),
  );
}

// A payload's `type` is left out, as Firefox itself changed it from version to version.
function markersOf(events) {
  const fields = (args = {}) => Object.entries(args).filter(([key]) => key !== 'type');
  return events
    .filter(({ ph }) => !'MPC'.includes(ph))
    .sort((a, b) => a.ts - b.ts)
    .map(({ name, ts, dur, args }) => [
      name,
      msOf(ts),
      dur && dur / 1000,
      Object.fromEntries(fields(args)),
    ]);
}

function expectedThread(from) {
  const frames = [
    'main <firefox>',
    'libxul.so+0x244 <libxul.so>',
    'setTimeout handler',
    '(root scope) http://a.test/app.js <http://a.test/app.js:1:1>',
    'work <http://a.test/app.js:3:9>',
  ];
  return {
    samples: [
      ...[5, 5, 2, 1].map((depth, i) => `${from + i} ${frames.slice(0, depth).join(';')}`),
      `${from + 4} (idle)`,
    ],
    markers: [
      ['Vsync', from + 0.25, undefined, { vsync: 3 }],
      ['Reflow', from + 1, 3, {}],
      ['Fetch', from + 2, 1.5, { url: '/cart', status: 2 }],
      ['DOMEvent', from + 5, 1, { eventType: 'click' }],
      ['Note', from + 7, undefined, { name: 'hello' }],
      ['Post', from + 8, undefined, { flow: 'ab12' }],
      ['Run', from + 9, undefined, { flow: 'ab12' }],
    ],
  };
}

function assertThread(events, tid, from) {
  const own = events.filter((event) => event.tid === tid);
  assert.deepEqual({ samples: samplesOf(own), markers: markersOf(own) }, expectedThread(from));
}

function assertModel(events) {
  assertThread(events, 10, 0);
  assertThread(events, 20, CHILD_DELAY_MS);

  const [parent, child, ...others] = events.filter(({ name }) => name === 'thread_name');
  assert.deepEqual([parent.args.name, child.args.name, others], ['GeckoMain', 'GeckoMain', []]);
  assert.notEqual(parent.pid, child.pid);
  assert.deepEqual(
    events
      .filter(({ ph }) => ph === 'C')
      .map(({ pid, ts, args }) => [pid, msOf(ts), ...Object.values(args)]),
    [100, 150, 120].map((sum, ms) => [parent.pid, ms, sum]),
  );
}

for (let version = OLDEST; version <= NEWEST; version++) {
  test(`version ${version} gives the same samples, markers and counter`, async () => {
    const events = await dump(geckoProfile(version));
    assertModel(events);

    const reflow = events.find(({ name }) => name === 'Reflow');
    assert.equal(reflow.cat, version >= 16 ? 'DOM' : undefined);
    if (version >= 11) assert.equal(reflow.pid, 10);
  });
}

// This holds the generator to the format as its owners understand it.
for (const version of [OLDEST, NEWEST]) {
  test(`the generated version ${version} means the same to the Firefox Profiler`, (t) =>
    inFirefoxProfiler(t, scratchFile(JSON.stringify(geckoProfile(version))), async (viewer) => {
      const [parent, child] = await viewer.threads();
      const { markers } = expectedThread(0);
      assert.deepEqual([parent.markerCount, child.markerCount], [markers.length, markers.length]);
      const weights = await viewer.weights(child);
      assert.deepEqual(weights.get('work'), { self: 2, total: 2 });
      assert.deepEqual(weights.get('setTimeout handler'), { self: 0, total: 2 });
      assert.deepEqual(weights.get('main'), { self: 1, total: 4 });
    }));
}

test('the old DevTools wrapper gives the same', async () => {
  assertModel(await dump({ label: '', duration: 9, markers: [], profile: geckoProfile(9) }));
});

test('columns are found by the schema, in any order', async () => {
  const reversed = (_, value) => {
    if (!value?.schema) return value;
    const columns = Object.keys(value.schema).reverse();
    return {
      data: value.data.map((row) => columns.map((column) => row[value.schema[column]] ?? null)),
      schema: Object.fromEntries(columns.map((column, i) => [column, i])),
    };
  };
  assertModel(await dump(JSON.parse(JSON.stringify(geckoProfile(NEWEST), reversed))));
});

test("a subprocess's own subprocess is read, on its own clock", async () => {
  const profile = geckoProfile(NEWEST);
  const [grandchild] = geckoProfile(NEWEST).processes;
  grandchild.meta.startTime = START_MS + 250;
  Object.assign(grandchild.threads[0], { pid: 30, tid: 30 });
  profile.processes[0].processes.push(grandchild);
  assertThread(await dump(profile), 30, 250);
});

for (const [version, label] of [
  [14, 'AutoEntryScript run'],
  [31, 'run (a.js:1:1)[0]'],
]) {
  test(`in version ${version}, "${label}" is only a label`, async (t) => {
    const profile = geckoProfile(version);
    const { stringTable } = profile.threads[0];
    stringTable[stringTable.indexOf('setTimeout handler')] = label;
    await inPerfetto(t, await convert(JSON.stringify(profile)), ({ samples }) => {
      assert.equal(samples()[0].frames[2], label);
    });
  });
}

for (const [kind, key, versions, range] of [
  ['Gecko', 'version', [OLDEST - 1, NEWEST + 1], `${OLDEST} to ${NEWEST}`],
  ['processed Firefox', 'preprocessedProfileVersion', [23, 76], '24 to 75'],
]) {
  for (const version of versions) {
    test(`a ${kind} profile of version ${version} is refused, with the range that is read`, async () => {
      const profile = geckoProfile(NEWEST);
      profile.meta[key] = version;
      const { status, stderr, dir } = await tryConvert([scratchFile(JSON.stringify(profile))]);
      assert.equal(status, 1);
      assert.match(
        stderr,
        new RegExp(`a ${kind} profile of version ${version}, and versions ${range} can be read`),
      );
      assert.deepEqual(fs.readdirSync(dir), []);
    });
  }
}
