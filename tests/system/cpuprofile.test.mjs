// V8's CPU profiles, as files of their own and inside traces.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertWithinBound, outline } from './support/assertions.mjs';
import { convert, convertFiles } from './support/cli.mjs';
import { startDaemon } from './support/daemon.mjs';
import { event } from './support/events.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { count, timeline } from './support/samples.mjs';
import { connect, send } from './support/sender.mjs';
import { readSpeedscope } from './support/speedscope.mjs';
import { v8Recording } from './support/v8-recordings.mjs';

const node = (id, functionName, more, position) => ({
  id,
  callFrame: { functionName, url: 'file:///a.js', lineNumber: id, columnNumber: 0, ...position },
  ...more,
});

const NOWHERE = { url: '', lineNumber: -1, columnNumber: -1 };
const [ROOT, A, B, IDLE] = [1, 2, 3, 4];
const NODES = [
  node(ROOT, '(root)', { children: [A, B, IDLE] }, NOWHERE),
  node(A, 'a'),
  node(B, 'b'),
  node(IDLE, '(idle)', {}, NOWHERE),
];

const profile = (more) => ({
  nodes: NODES,
  startTime: 0,
  endTime: 100,
  samples: [A, B],
  timeDeltas: [10, 30],
  ...more,
});
const convertProfile = (more) => convert(JSON.stringify(profile(more)));

/** `samples` is Perfetto's timeline, and `calls` speedscope's outline from the first sample. */
async function assertTimes(t, outputs, samples, calls) {
  await inPerfetto(t, outputs, (trace) => assert.deepEqual(timeline(trace.samples()), samples));
  const shown = (await readSpeedscope(outputs)).calls;
  assert.deepEqual(outline(shown, shown[0].ts), calls);
}

const assertAThenB = (t, outputs) =>
  assertTimes(t, outputs, ['a 10', 'b 40'], ['a 0 30', 'b 30 60']);

test('a sample lasts until the next, and the last until the end', async (t) => {
  await assertAThenB(t, await convertProfile());
});

test('the order of the keys does not matter', async (t) => {
  const reversed = Object.fromEntries(Object.entries(profile()).reverse());
  await assertAThenB(t, await convert(JSON.stringify(reversed, null, 2)));
});

test('a negative delta shifts no later sample', async (t) => {
  const timeDeltas = [100, -50, 100, -50, 100];
  const outputs = await convertProfile({ samples: [A, A, B, B, A], timeDeltas, endTime: 210 });
  const samples = ['a 100', 'a 100', 'b 150', 'b 150', 'a 200'];
  await assertTimes(t, outputs, samples, ['a 0 50', 'b 50 50', 'a 100 10']);
});

test('idle samples are in Perfetto, and are gaps in speedscope', async (t) => {
  const outputs = await convertProfile({ samples: [A, IDLE, B], timeDeltas: [0, 10, 60] });
  await assertTimes(t, outputs, ['a 0', '(idle) 10', 'b 70'], ['a 0 10', 'b 70 30']);
});

test('positions count from 1, and -1 is none', async () => {
  const at = (n) => ({ lineNumber: n, columnNumber: n });
  const nodes = [NODES[0], node(A, 'a', {}, at(0)), node(B, 'b', {}, at(-1)), NODES[3]];
  const { frames } = (await readSpeedscope(await convertProfile({ nodes }))).active;
  assert.deepEqual(
    frames.map(({ name, line, col }) => [name, line, col]),
    [
      ['a', 1, 1],
      ['b', undefined, undefined],
    ],
  );
});

test('an unknown node and a cycle cost no other sample', async (t) => {
  const nodes = [...NODES, node(8, 'x', { children: [9] }), node(9, 'y', { children: [8] })];
  const outputs = await convertProfile({ nodes, samples: [A, 77, 8, B], timeDeltas: [1, 1, 1, 1] });
  await inPerfetto(t, outputs, ({ samples }) => {
    const lines = timeline(samples());
    assert.deepEqual([lines[0], lines.at(-1)], ['a 1', 'b 4']);
  });
});

test('the old form has nested nodes, and its span in seconds', async (t) => {
  const old = (id, functionName, ...children) => ({ id, functionName, url: '', children });
  const head = old(ROOT, '(root)', old(A, 'a', old(B, 'b')));
  const form = { head, startTime: 1, endTime: 2, samples: [A, B], timestamps: [1e6, 1.25e6] };
  const outputs = await convert(JSON.stringify(form));
  await assertTimes(t, outputs, ['a 1000000', 'a;b 1250000'], ['a 0 1000000', '>b 250000 750000']);
});

const profileEvent = (name, data, more) =>
  event('P', name, 0, { id: '0x1', args: { data }, ...more });
const start = (more) => profileEvent('Profile', { startTime: 0 }, more);
const chunk = (data, more) => profileEvent('ProfileChunk', data, { tid: 9, ...more });
const CHUNK_NODES = [
  node(ROOT, '(root)', {}, NOWHERE),
  node(A, 'a', { parent: 1 }),
  node(B, 'b', { parent: 1 }),
];
const chunks = (more) => [
  chunk({ cpuProfile: { nodes: CHUNK_NODES, samples: [A] }, timeDeltas: [10] }, more),
  chunk({ cpuProfile: { samples: [B] }, timeDeltas: [30] }, more),
  chunk({ endTime: 100 }, more),
];

for (const [form, events] of Object.entries({
  'chunks after their Profile': [start(), ...chunks()],
  'chunks before their Profile': [...chunks(), start()],
  'a CpuProfile event': [
    event('I', 'CpuProfile', 100, { args: { data: { cpuProfile: profile() } } }),
  ],
})) {
  test(`the samples of ${form} are on the profiled thread`, async (t) => {
    const outputs = await convert(events);
    await assertAThenB(t, outputs);
    await inPerfetto(t, outputs, ({ samples }) => {
      for (const { pid, tid } of samples()) assert.deepEqual([pid, tid], [1, 1]);
    });
  });
}

for (const [what, other] of [
  ['two profiles at once on one thread', { id: '0x2' }],
  ['profiles of one id in two processes', { pid: 2 }],
]) {
  test(`${what} are not added up`, async () => {
    const outputs = await convert([start(), start(other), ...chunks(), ...chunks(other)]);
    const profiles = (await readSpeedscope(outputs)).ofKind('samples');
    assert.deepEqual(
      profiles.map(({ weights }) => weights.get('b').self),
      [60, 60],
    );
  });
}

test("a streamed profile's nodes outlive a rotation", async (t) => {
  const daemon = await startDaemon(t);
  const connection = await connect(daemon.address);
  const [first, second, last] = chunks();
  await connection.write([start(), first, second]);
  // Nothing says when a connection that stays open has been read.
  await daemon.until(() => daemon.process.kill('SIGUSR1') && daemon.segments().length, 'a file');
  await connection.write([chunk({ cpuProfile: { samples: [A] }, timeDeltas: [30] }), last]);
  await connection.finish();
  await inPerfetto(t, await daemon.stop(), (...traces) => {
    assert.ok(traces.length > 1);
    const stacks = traces.flatMap((trace) => trace.samples()).map(({ stack }) => stack);
    assert.deepEqual(stacks, ['a', 'b', 'a']);
  });
});

// The samples of each thread, counted in the file; then a function and its own samples.
for (const [name, threads, [hot, hotSamples] = []] of [
  ['tree-node12.cpuprofile', [170], ['spinA', 71]],
  ['tree-node26.cpuprofile', [223], ['spinA', 81]],
  ['public/speedscope/Chrome/65/simple.cpuprofile', [29], ['d', 28]],
  ['public/speedscope/node/10.11.0/example.cpuprofile', [29]],
  [
    'public/firefox-profiler/hello.cjs-20231120T211435.cpuprofile',
    [150],
    ['compileForInternalLoader', 40],
  ],
  ['public/speedscope/Chrome/65/simple-timeline.json', [4081]],
  ['public/speedscope/Chrome/70/worker.json', [1400, 1980]],
  ['public/speedscope/Chrome/116/Trace-20230603T221323.json', [1600]],
  ['public/speedscope/Chrome/141/no-arg-data.json', [421]],
  ['public/speedscope/source-maps/chrome-85-webpack.json', [1498]],
]) {
  const { file, needed } = v8Recording(name);
  test(`${name} keeps every sample`, needed, async (t) => {
    const outputs = await convertFiles([file]);
    await inPerfetto(t, outputs, ({ query, samples }) => {
      const rows = query('select count(*) n from perf_sample group by utid order by n');
      assert.deepEqual(
        rows.map(({ n }) => Number(n)),
        threads,
      );
      if (hot)
        assert.equal(
          count(samples(), ({ leaf }) => leaf === hot),
          hotSamples,
        );
    });
    assert.equal((await readSpeedscope(outputs)).ofKind('samples').length, threads.length);
  });
}

test('a small event of very many deep samples is cut short within the memory bound', async (t) => {
  const nodes = Array.from({ length: 1500 }, (_, i) =>
    node(i + 1, `f${i}`, { parent: i || undefined }),
  );
  const samples = Array(300_000).fill(nodes.length);
  const cpuProfile = {
    nodes,
    startTime: 1,
    endTime: 1e6,
    samples,
    timeDeltas: samples.map(() => 1),
  };
  const daemon = await startDaemon(t);
  const receipt = await send(daemon.address, [
    event('I', 'CpuProfile', 1, { args: { data: { cpuProfile } } }),
  ]);
  assert.equal(receipt.rejected, 1);
  assertWithinBound(daemon.peakMiB());
});
