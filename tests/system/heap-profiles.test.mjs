// Heap profiles: .heapprofile files, and HeapProfile events beside CPU samples.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import zlib from 'node:zlib';
import { traced } from './support/cli.mjs';
import { ControlledDaemon } from './support/controlled.mjs';
import { newUnixAddress, startDaemon } from './support/daemon.mjs';
import { ndjson } from './support/events.mjs';
import { collected, startFleet } from './support/fleet.mjs';
import { succeed } from './support/formats.mjs';
import { SAMPLES, scratchDir, scratchFile } from './support/paths.mjs';
import { Random, seeds } from './support/random.mjs';
import { importInSpeedscope } from './support/speedscope.mjs';
import { load, NEEDS_PERFETTO } from './support/trace-processor.mjs';

const KIB = 1024;
const MIB = KIB * KIB;
const START_US = 1.7e15;

const frame = (functionName) => ({
  functionName,
  url: '/app/a.js',
  lineNumber: 4,
  columnNumber: 0,
});
const node = (name, selfSize, children = []) => ({ callFrame: frame(name), selfSize, children });
const root = (children) => ({ callFrame: { functionName: '(root)' }, selfSize: 0, children });
const profileOf = (sizes) => ({
  head: root([
    node(
      'main',
      0,
      Object.entries(sizes).map(([name, size]) => node(name, size)),
    ),
  ]),
});
const event = (seconds, name, args) => ({
  name,
  ph: 'i',
  pid: 7,
  ts: START_US + seconds * 1e6,
  args,
});
const heapEvent = (seconds, sizes, type) =>
  event(seconds, 'HeapProfile', { profile: profileOf(sizes), type });
const cpuProfile = {
  nodes: [{ id: 1, callFrame: frame('spin') }],
  startTime: START_US,
  endTime: START_US + 3000,
  samples: [1, 1, 1],
  timeDeltas: [0, 1000, 1000],
};
const EVENTS = [
  event(0, 'CpuProfile', { data: { cpuProfile } }),
  heapEvent(1, { keep: 5 * MIB, gone: MIB }),
  heapEvent(1.5, { churn: 7 * MIB }, 'allocated'),
  heapEvent(2, { keep: 3 * MIB + 1, late: 64 }),
  heapEvent(2.5, { churn: 2 * MIB }, 'allocated'),
];
const TABLES = {
  time: { spin: 3e6 },
  live_heap: { keep: 3 * MIB + 1, late: 64 },
  allocations: { churn: 9 * MIB },
};

const json = async (...args) => JSON.parse((await succeed([...args, '--json'])).stdout);
const selves = ({ functions }) =>
  Object.fromEntries(functions.filter(({ self }) => self).map(({ name, self }) => [name, self]));

async function tables(...args) {
  const report = await json('stats', ...args);
  return Object.fromEntries(
    [report, ...report.other_samples].map((it) => [it.sample_type, selves(it)]),
  );
}

async function converted(input, name) {
  const file = path.join(scratchDir(), name);
  await succeed(['convert', input, '-o', file]);
  return file;
}

const bytesInSpeedscope = async (file) =>
  Array.from((await importInSpeedscope(file)).profiles)
    .filter((profile) => profile.getWeightUnit() === 'bytes')
    .map((profile) => profile.getTotalNonIdleWeight());

test('a .heapprofile is known by its content, with its members in any order', async () => {
  const profile = { ...profileOf({ big: 900, small: 20 }), samples: [{ size: 5000, nodeId: 99 }] };
  const reversed = (_, value) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value;
  for (const text of [
    JSON.stringify(profile),
    JSON.stringify(profile, reversed),
    JSON.stringify({ profile }),
    zlib.gzipSync(`\ufeff${JSON.stringify(profile, null, 2).replaceAll('\n', '\r\n')}`),
  ]) {
    const report = await json('stats', scratchFile(text));
    assert.deepEqual(
      report.functions.map(({ name, line, self, total }) => [name, line, self, total]),
      [
        ['big', 5, 900, 900],
        ['small', 5, 20, 20],
        ['main', 5, 0, 920],
      ],
    );
    assert.deepEqual([report.unit, report.sampled], ['bytes', 920]);
  }
});

test('a .heapprofile may nest to any depth, and one that is cut short says so', async () => {
  const open = `{"callFrame":${JSON.stringify(frame('down'))},"selfSize":0,"children":[`;
  const text = `{"head":${open.repeat(50_000)}${JSON.stringify(node('leaf', 77))}${']}'.repeat(50_000)}}`;
  assert.deepEqual(await tables(scratchFile(text)), { live_heap: { leaf: 77 } });
  const { stderr } = await traced(['stats', scratchFile(text.slice(0, -9))]);
  assert.match(stderr, /input:1:\d+/);
});

const EXPECTED = path.join(SAMPLES, 'public/expected-new-formats.tsv');
test(
  'the public samples have their values',
  { skip: !fs.existsSync(EXPECTED) && 'needs the samples in ../shared' },
  async () => {
    const rows = fs
      .readFileSync(EXPECTED, 'utf8')
      .split('\n')
      .map((line) => line.split('\t'));
    for (const [name, , count, total, unit, top, self] of rows.filter(
      (row) => row[1] === 'heapprofile',
    )) {
      const file = path.join(SAMPLES, 'public', name);
      const { samples, sampled, functions, ...report } = await json('stats', file);
      assert.deepEqual(
        [samples, sampled, report.unit, functions[0].name, functions[0].self],
        [+count, +total, unit, top, +self],
      );
      assert.deepEqual(await bytesInSpeedscope(await converted(file, 'a.speedscope.json')), [
        +total,
      ]);
    }
  },
);

test('every saved form keeps time, the live heap and allocations apart', async () => {
  const input = scratchFile(ndjson(EVENTS));
  assert.deepEqual(await tables(input), TABLES);
  for (const name of ['a.pftrace', 'a.json', 'a.ndjson']) {
    assert.deepEqual(await tables(await converted(input, name)), TABLES, name);
  }
  const { stdout } = await succeed(['stats', input]);
  assert.match(stdout.toString(), /Live heap.*: 3 MiB\n[^]*Allocated.*: 9 MiB\n/);
  assert.deepEqual(await bytesInSpeedscope(await converted(input, 'a.speedscope.json')), [
    3 * MIB + 65,
    9 * MIB,
  ]);

  const folded = async (file) => fs.readFileSync(await converted(file, 'a.folded'), 'utf8');
  assert.equal(await folded(input), 'spin 3\n');
  assert.equal(
    await folded(scratchFile(ndjson(EVENTS.slice(1)))),
    'main;keep 3145729\nmain;late 64\n',
  );
});

test('Perfetto has them as heap dumps, and not as CPU samples', NEEDS_PERFETTO, async () => {
  const query = await load(await converted(scratchFile(ndjson(EVENTS)), 'a.pftrace'));
  assert.deepEqual(query('select count(*) as n from perf_sample'), [{ n: 3n }]);
  assert.deepEqual(query("select name from stats where severity = 'error' and value"), []);
  assert.deepEqual(
    query(`select heap_name as heap, f.name, sum(size) as bytes from heap_profile_allocation
      join stack_profile_callsite c on callsite_id = c.id join stack_profile_frame f on frame_id = f.id
      group by 1, 2 having bytes order by bytes`).map(({ heap, name, bytes }) => [
      heap,
      name.split(' ')[0],
      Number(bytes),
    ]),
    [
      ['live heap of thread 7', 'late', 64],
      ['live heap of thread 7', 'keep', 3 * MIB + 1],
      ['allocations of thread 7', 'churn', 9 * MIB],
    ],
  );
});

test('rotated files give the last live heap, whatever tree and trace rules say', async (t) => {
  const rules = [{ keep_tree: 'dur > 1s' }, { keep_trace: 'error' }];
  const config = { listen: [newUnixAddress()], outputs: [{ dir: 'out', rules }] };
  const daemon = new ControlledDaemon(t, scratchDir(), config);
  const expected = { live_heap: TABLES.live_heap, allocations: TABLES.allocations };
  await daemon.untilListening();
  await daemon.send(EVENTS.slice(1, 3));
  await daemon.ask('flush');
  await daemon.send(EVENTS.slice(3));
  assert.deepEqual(await tables('--control', daemon.control, '--since', '2023-01-01'), expected);
  await daemon.stop();
  assert.deepEqual(await tables(daemon.out), expected);
});

test('they pass through a broker', async (t) => {
  const fleet = await startFleet(t);
  await fleet.host.send(EVENTS);
  const outputs = [await collected(fleet)].flat();
  assert.deepEqual(await tables(...outputs.map(({ perfetto }) => perfetto)), TABLES);
});

test('an empty live profile replaces the one before, and a bad event is rejected', async () => {
  const bad = [heapEvent(3, { a: 1 }, 'other'), event(4, 'HeapProfile', { profile: {} })];
  const file = scratchFile(ndjson([heapEvent(1, { a: MIB }), heapEvent(2, {}), ...bad]));
  const { stdout, stderr } = await traced(['stats', '--json', file]);
  assert.equal(JSON.parse(stdout).sampled, 0);
  assert.match(stderr, /:3.*"type" must be[^]*:4.*needs a "head"/);
});

test('an event with too many deep stacks loses callers, and keeps its bytes', async (t) => {
  const nodes = Array.from({ length: 4000 }, (_, i) =>
    i < 1900
      ? { id: i + 1, parent: i || undefined, callFrame: frame(`f${i}`) }
      : { id: i + 1, parent: 1900, callFrame: frame('leaf'), selfSize: 5 },
  );
  const daemon = await startDaemon(t);
  await daemon.send([event(1, 'HeapProfile', { profile: { nodes } })]);
  await daemon.stop();
  const { functions } = await json('stats', daemon.out);
  assert.deepEqual(selves({ functions }), { leaf: 2100 * 5 });
  assert.ok(functions.some(({ name }) => name === '(further callers folded)'));
});

test('diff shows a slow leak on top of much that it has kept before', async () => {
  const side = (seconds) =>
    scratchFile(
      ndjson(
        seconds.map((at) => heapEvent(at, { leak: 100 * MIB + at * 300 * KIB, small: 32 * KIB })),
      ),
    );
  const { changes } = await json('diff', side([0, 1]), side([2, 3, 4]));
  assert.deepEqual(
    changes.map((row) => [row.name, row.after - row.before]),
    [['leak', 900 * KIB]],
  );
});

test('diff puts a leak before a cache that filled just before the end', async () => {
  const side = (seconds) =>
    scratchFile(
      ndjson(
        seconds.map((at) =>
          heapEvent(at, { leak: at * MIB, cache: Math.min(at, 6) * 9 * MIB, small: KIB }),
        ),
      ),
    );
  const { changes } = await json('diff', side([1, 2]), side([3, 4, 5, 6, 7]));
  assert.deepEqual(
    changes.map(({ name }) => name),
    ['leak', 'cache'],
  );
});

/** What V8 would report for so many bytes. */
function sampled(random, bytes) {
  let count = 0;
  for (let i = 0; i < bytes / KIB; i++) count += random.between(1, 32) === 1;
  return count * 32 * KIB;
}

test('diff puts a leak before a larger cache that has filled, and shows no noise', async () => {
  for (const seed of seeds(3)) {
    const random = new Random(seed);
    const steady = () =>
      Object.fromEntries(
        Array.from({ length: 40 }, (_, i) => [`steady${i}`, sampled(random, i * i * 3 * KIB)]),
      );
    const sizesAt = (second) => ({
      ...steady(),
      leak: second * MIB,
      cache: Math.min(second, 5) ** 3 * MIB,
    });
    const events = Array.from({ length: 9 }, (_, second) => heapEvent(second, sizesAt(second)));
    const sides = [events.slice(0, 4), events.slice(4)].map((side) => scratchFile(ndjson(side)));
    const { changes } = await json('diff', ...sides);
    assert.deepEqual(
      changes.map((row) => [row.name, row.measure, row.after - row.before, row.still_growing]),
      [
        ['leak', 'bytes', 5 * MIB, true],
        ['cache', 'bytes', 98 * MIB, false],
      ],
      `seed ${seed}`,
    );
    const files = [5, 15].map((second) => scratchFile(JSON.stringify(profileOf(sizesAt(second)))));
    assert.match(
      (await succeed(['diff', ...files])).stdout.toString(),
      /^.*\n +\+10 MiB +5 MiB +15 MiB +leak.*\n$/,
    );
  }
});

test('the bytes of a callback of map() count for the function that passed it', async () => {
  const side = (size) => {
    const map = { callFrame: { functionName: 'map' }, selfSize: 0, children: [node('', size)] };
    return scratchFile(
      JSON.stringify({ head: root([node('remember', 64, [map]), node('same', 9 * MIB)]) }),
    );
  };
  const { changes } = await json('diff', side(MIB), side(9 * MIB));
  assert.deepEqual(
    changes.map((row) => [row.name, row.after - row.before]),
    [['remember', 8 * MIB]],
  );
});

test('why adds who allocated most to a gc cause', async () => {
  const slice = (name, cat, dur, args) => ({ ...event(1.1, name, args), ph: 'X', cat, dur });
  const file = scratchFile(
    ndjson([
      slice('GET /', 'app', 100_000, { trace_id: 'a' }),
      { ...slice('major GC', 'gc', 80_000), ts: START_US + 1.11e6, tid: 7 },
      heapEvent(1, { earlier: 90 * MIB }, 'allocated'),
      heapEvent(2, { churn: 30 * MIB, other: 10 * MIB }, 'allocated'),
      heapEvent(3, { later: 90 * MIB }, 'allocated'),
    ]),
  );
  const [cause] = (await json('why', file)).causes;
  assert.deepEqual(
    [cause.kind, cause.function, cause.allocated_most.bytes, cause.allocated_most.of_bytes],
    ['gc', 'churn', 30 * MIB, 40 * MIB],
  );
});
