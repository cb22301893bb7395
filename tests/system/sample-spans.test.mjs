// A sample goes with the span that its sender names, and a pause with every span that it delays.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { describe, test } from 'node:test';
import { named, names } from './support/assertions.mjs';
import { startBackend } from './support/backend.mjs';
import { convertFiles, traced } from './support/cli.mjs';
import { configFile, convertWithFlags } from './support/configured.mjs';
import { snapshot } from './support/controlled.mjs';
import { EPOCH_NS, event, ndjson, processName, X } from './support/events.mjs';
import { eventually } from './support/eventually.mjs';
import { collected, metricsOf, startFleet } from './support/fleet.mjs';
import { configWith, filesIn } from './support/mixed-traces.mjs';
import { forwardAll, startHost } from './support/nats.mjs';
import { startObserved } from './support/observed.mjs';
import { post, request, span } from './support/otlp.mjs';
import { ROOT, scratchDir, scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const pid = process.pid;
const us = (ms) => Number(EPOCH_NS / 1000n) + ms * 1000;
const hex = (number, digits) => number.toString(16).padStart(digits, '0');
const [SLOW, FAST] = ['5'.repeat(32), 'f'.repeat(32)];
const NO_SPAN = -1;

/** A whole profile of `[ms, function, span]`. Each sample lasts 1 ms, and has a function of its own. */
function profile(samples, changes = {}) {
  const spans = samples.map(([, , span]) => span).filter((span) => span?.trace_id);
  const times = samples.flatMap(([ms]) => [us(ms), us(ms + 1)]);
  const node = (functionName, i) => ({ id: i + 1, parent: i && 1, callFrame: { functionName } });
  const cpuProfile = {
    nodes: ['(root)', '(idle)', ...samples.map(([, name]) => name)].map(node),
    startTime: times[0],
    endTime: times.at(-1),
    samples: samples.flatMap((_, i) => [i + 3, 2]),
    timeDeltas: times.map((time, i) => time - (times[i - 1] ?? time)),
    spans,
    sampleSpans: samples.flatMap(([, , span]) => [span ? spans.indexOf(span) : null, NO_SPAN]),
    traced: { gapNode: 2 },
    ...changes,
  };
  return event('I', 'CpuProfile', times[0], { pid, args: { data: { cpuProfile } } });
}

const ids = (trace, id) => ({ trace_id: trace, span_id: hex(id, 16) });
const slice = (name, ms, durMs, more) => X(name, us(ms), durMs * 1000, { pid, ...more });
const gc = (name, ms, durMs, more) => slice(name, ms, durMs, { cat: 'gc', ...more });
const resumed = (ms, span) =>
  event('i', 'resumed', us(ms), { pid, cat: 'wait', args: { ...span, waited_us: 900 } });

// Two requests share a thread. The slow one has a caller elsewhere, and waits for a blocked loop.
const SPANS = [
  { name: 'render', trace: SLOW, id: 2, parent: 1, start: 110, dur: 20 },
  { name: 'GET /fast', trace: FAST, id: 3, start: 140, dur: 100, kind: 2 },
  { name: 'GET /slow', trace: SLOW, id: 1, parent: 9, start: 100, dur: 400, kind: 2 },
];
const socketSpans = (spans = SPANS) =>
  spans.map(({ name, trace, id, parent, start, dur, kind }) =>
    slice(name, start, dur, {
      args: {
        ...ids(trace, id),
        ...(parent && { parent_id: hex(parent, 16) }),
        ...(kind && { span_kind: 'server' }),
      },
    }),
  );
const BESIDE_SPANS = [
  gc('gc before', 50, 5),
  gc('gc at start', 95, 10),
  gc('gc in hold', 200, 5),
  gc('gc of worker', 210, 5, { tid: 2, pid: 1 }),
  slice('event loop blocked', 150, 80, { cat: 'loop', args: { by_trace: FAST } }),
  resumed(149, ids(FAST, 3)),
  resumed(230, ids(SLOW, 1)),
  gc('gc after', 600, 5),
  profile([
    [60, 'unknown before'],
    [105, 'handle', ids(SLOW, 1)],
    [115, 'renderItem', ids(SLOW, 2)],
    [160, 'neighbour', ids(FAST, 3)],
    [300, 'timer', NO_SPAN],
    [310, 'unknown during'],
    [520, 'left running', ids(SLOW, 1)],
  ]),
];
const EVENTS = [...BESIDE_SPANS, ...socketSpans()];
const OF_SLOW = {
  slices: ['GET /slow', 'event loop blocked', 'gc at start', 'gc in hold', 'render', 'resumed'],
  samples: ['handle', 'left running', 'renderItem', 'unknown during'],
};
const OF_SLOW_OR_NO_TRACE = {
  slices: [...OF_SLOW.slices, 'gc after', 'gc before', 'gc of worker'].sort(),
  samples: [...OF_SLOW.samples, 'timer', 'unknown before'].sort(),
};
const IS_SLOW = 'entry and dur > 250ms';

/** Perfetto shows exactly these in all of `files` together. */
const assertShown = (t, files, expected) =>
  inPerfetto(
    t,
    [files].flat().map((file) => ({ perfetto: file.perfetto ?? file })),
    (...traces) =>
      assert.deepEqual(
        {
          slices: names(traces.flatMap((trace) => trace.slices)).sort(),
          samples: traces.flatMap((trace) => trace.samples().map(({ leaf }) => leaf)).sort(),
        },
        expected,
      ),
  );

async function saveAs(suffix, ...args) {
  const file = path.join(scratchDir(), `saved${suffix}`);
  const { status, stderr } = await traced(['convert', ...args, '-o', file]);
  assert.equal(status, 0, stderr);
  return file;
}

async function functionsIn(...args) {
  const lines = fs.readFileSync(await saveAs('.folded', ...args), 'utf8').split('\n');
  return lines.flatMap((line) => /([^;]+) \d+$/.exec(line)?.[1] ?? []).sort();
}

async function postSpans({ listen }, spans = SPANS) {
  const resource = { 'service.name': 'shop', 'host.name': os.hostname(), 'process.pid': pid };
  const inUs = ({ name, start, dur, ...rest }) =>
    span(name, { start: start * 1000, dur: dur * 1000, ...rest });
  const headers = { connection: 'keep-alive' };
  assert.equal(
    (await post(listen[1], request(spans.map(inUs), resource), { headers })).status,
    200,
  );
}

describe('samples and spans', { concurrency: 3 }, () => {
  for (const suffix of ['', '.pftrace', '.json', '.ndjson']) {
    test(`--trace and --tree take a request's own, from ${suffix || 'the input'}`, async (t) => {
      const input = scratchFile(ndjson(EVENTS));
      const file = suffix ? await saveAs(suffix, input) : input;
      await assertShown(t, await convertFiles([file, '--trace', '5555']), OF_SLOW);
      await assertShown(t, await convertFiles([file, '--tree', IS_SLOW]), OF_SLOW);
      await assertShown(
        t,
        await convertFiles([file, '--keep-trace', IS_SLOW]),
        OF_SLOW_OR_NO_TRACE,
      );
    });

    test(`a trace id may have any form, in ${suffix || 'the input'}`, async () => {
      const forms = ['AB'.repeat(16), 'cd'.repeat(8), 'req "17"', 18, `${'é'.repeat(200)}!`];
      const events = [
        profile(forms.map((id, i) => [2 * i, `f${i}`, { trace_id: id, span_id: 'a' }])),
        ...forms.map((id, i) => slice(`r${i}`, 0, 20, { args: { trace_id: id, span_id: 'a' } })),
      ];
      const input = scratchFile(ndjson(events));
      const file = suffix ? await saveAs(suffix, input) : input;
      assert.deepEqual(await functionsIn(file, '--keep-trace', "name ~ 'r[024]'"), [
        'f0',
        'f2',
        'f4',
      ]);
      assert.deepEqual(await functionsIn(file, '--filter', `trace ~ '^(${forms[1]}|18)$'`), [
        'f1',
        'f3',
      ]);
    });
  }

  test('--trace shows a waterfall, with the pauses on their thread and in no span', async (t) => {
    const outputs = await convertWithFlags(['--trace', SLOW], EVENTS);
    await inPerfetto(t, outputs, ({ slices }) => {
      const [request, wait] = [named(slices, 'GET /slow'), named(slices, 'resumed')];
      assert.equal(request.track, '01 GET /slow');
      assert.deepEqual([wait.trackId, wait.depth], [request.trackId, 1]);
      const [hold, inHold] = [named(slices, 'event loop blocked'), named(slices, 'gc in hold')];
      assert.deepEqual([hold.depth, inHold.depth, inHold.trackId], [0, 1, hold.trackId]);
      assert.deepEqual([hold.args, inHold.args], [{ by_trace: FAST }, {}]);
    });
    const { profiles } = await readSpeedscope(outputs);
    const { frames } = profiles.find(({ kind }) => kind === 'samples');
    assert.deepEqual(names(frames).sort(), OF_SLOW.samples);
  });

  test('the tree of an inner span has its samples, and that of a hold all of its time', async () => {
    const input = scratchFile(ndjson(EVENTS));
    assert.deepEqual(await functionsIn(input, '--tree', "name == 'render'"), ['renderItem']);
    assert.deepEqual(await functionsIn(input, '--tree', "cat == 'loop'"), ['neighbour']);
  });

  test('spans with only trace ids get the samples that name those', async () => {
    const events = [
      slice('a', 0, 10, { args: { trace_id: 'a' } }),
      profile([
        [1, 'ofA', { trace_id: 'a' }],
        [3, 'ofB', { trace_id: 'b' }],
        [5, 'ofNone', NO_SPAN],
      ]),
    ];
    assert.deepEqual(await functionsIn(scratchFile(ndjson(events)), '--tree', 'entry'), ['ofA']);
  });

  test('`trace` is false for a sample in no span, and unknown if its sender does not say', async () => {
    const input = scratchFile(ndjson(EVENTS));
    const unknown = ['unknown before', 'unknown during'];
    assert.deepEqual(await functionsIn(input, '--filter', 'not trace'), ['timer', ...unknown]);
    const ofFast = await functionsIn(input, '--filter', `trace == '${FAST}'`);
    assert.deepEqual(ofFast, ['neighbour', ...unknown]);
  });

  test('bad arrays are rejected, and cost no sample', async () => {
    const cases = [
      [{ sampleSpans: [0] }, /one item for each sample/],
      [{ sampleSpans: 'none' }, /one item for each sample/],
      [{ sampleSpans: [1, -1] }, /an index into "spans", or -1/],
      [{ sampleSpans: [-2, -1] }, /an index into "spans", or -1/],
      [{ sampleSpans: [0.5, '0'] }, /an index into "spans", or -1/],
      [{ spans: undefined }, /an index into "spans", or -1/],
      [{ spans: [SLOW] }, /array of objects/],
      [{ spans: {} }, /array of objects/],
      [{ spans: Array(180_000).fill({ trace_id: 1 }) }, /too many "spans"/],
    ];
    const bad = cases.map(([changes], i) => profile([[2 * i, `f${i}`, ids(SLOW, 1)]], changes));
    const input = scratchFile(ndjson([...bad, profile([[50, 'good', ids(FAST, 1)]])]));
    const { stderr } = await convertFiles([input]);
    const reports = stderr.split('\n').filter((line) => line.includes(`${input}:`));
    assert.equal(reports.length, cases.length, stderr);
    cases.forEach(([, cause], i) => assert.match(reports[i], cause));
    const others = await functionsIn(input, '--filter', `trace != '${FAST}'`);
    assert.deepEqual(
      others,
      Array.from(cases.keys(), (i) => `f${i}`),
    );
  });

  test('the name of a trace is redacted as in args', async () => {
    const input = scratchFile(ndjson([profile([[0, 'f', { trace_id: 'u?password=hunter2' }]])]));
    const saved = await saveAs('.ndjson', input, '-c', configFile({ outputs: [{ dir: 'out' }] }));
    assert.match(fs.readFileSync(saved, 'utf8'), /"trace_id":"u\?password=\[redacted\]"/);
  });

  const [render, ...entries] = SPANS;
  const sendBeside = (daemon) => daemon.send(BESIDE_SPANS);
  const ways = {
    'the socket': (spans) => (daemon) => daemon.send(socketSpans(spans)),
    OTLP: (spans) => (daemon) => postSpans(daemon.config, spans),
  };
  for (const [way, sendSpans] of Object.entries(ways)) {
    const orders = {
      'with their samples': [(daemon) => sendSpans()(daemon).then(() => sendBeside(daemon))],
      'a file after their samples': [sendBeside, sendSpans()],
      'a file before their samples': [sendSpans(), sendBeside],
      'around their samples': [sendSpans([render]), sendBeside, sendSpans(entries)],
      'partly before their samples': [
        sendSpans([render]),
        (daemon) => sendBeside(daemon).then(() => sendSpans(entries)(daemon)),
      ],
    };
    for (const [order, steps] of Object.entries(orders)) {
      test(`rules keep each once, if spans come over ${way} ${order}`, async (t) => {
        const rules = [{ keep_tree: IS_SLOW }, { keep_trace: IS_SLOW }, { keep: 'pid != 0' }];
        const config = configWith(rules.map((rule) => ({ rules: [rule] })));
        const daemon = await startObserved(t, config);
        await daemon.send([processName('shop', { pid })]);
        for (const step of steps) {
          await step(daemon);
          if (step !== steps.at(-1)) await daemon.flush();
        }
        await assertShown(t, await snapshot(daemon, '--trace', SLOW), OF_SLOW);
        await daemon.report();
        await daemon.stop();
        const [ofTree, ofTrace, all] = config.outputs.map(({ dir }) => dir);
        await assertShown(t, filesIn(ofTree, '.pftrace'), OF_SLOW);
        await assertShown(t, filesIn(ofTrace, '.pftrace'), OF_SLOW_OR_NO_TRACE);
        assert.deepEqual(await functionsIn(all, '--trace', SLOW), OF_SLOW.samples);
        for (const flags of [[], ['--filter', 'dur > 50ms']]) {
          const found = JSON.parse((await traced(['find', all, '--json', ...flags])).stdout);
          assert.deepEqual(names(found), ['GET /slow', 'GET /fast']);
        }
      });
    }
  }

  test('keep_trace alone judges samples before they are sorted, and may decide by them', async (t) => {
    const config = configWith([{}], { rules: [{ keep_trace: "frame == 'renderItem'" }] });
    const daemon = await startObserved(t, config);
    await daemon.send(BESIDE_SPANS.filter(({ name }) => name === 'CpuProfile'));
    await postSpans(config);
    await daemon.stop();
    await assertShown(t, filesIn(daemon.out, '.pftrace'), {
      slices: ['GET /slow', 'render'],
      samples: OF_SLOW_OR_NO_TRACE.samples,
    });
  });

  test('waits are neither spans in a back end nor requests in the metrics', async (t) => {
    const backend = await startBackend(t);
    const config = configWith([{}, { forward: backend.url }], { metrics: 'tcp:127.0.0.1:0' });
    const daemon = await startObserved(t, config);
    await daemon.send([...socketSpans(), resumed(230, ids(SLOW, 1)), resumed(9, ids('lost', 7))]);
    await daemon.flush();
    const counts = (await metricsOf(daemon)).match(/^traced_request\w+_count\{.*/gm);
    assert.deepEqual(counts.map((line) => /"(GET .*?)".* (\d+)$/.exec(line).slice(1)).sort(), [
      ['GET /fast', '1'],
      ['GET /slow', '1'],
    ]);
    await eventually(async () => {
      assert.equal((await daemon.report()).outputs[1].segments_behind, 0);
    });
    await daemon.stop();
    assert.deepEqual(names(backend.spans).sort(), names(SPANS).sort());
  });

  test("a snapshot of a request's own times has it, and its samples", async (t) => {
    const daemon = await startObserved(t, configWith());
    const startMs = Date.now() - us(0) / 1000 - 5000;
    await daemon.send([
      slice('GET /before', startMs - 30, 20, { args: ids(FAST, 1) }),
      slice('GET /slow', startMs, 400, { args: ids(SLOW, 1) }),
      profile([[startMs + 5, 'handle', ids(SLOW, 1)]]),
    ]);
    const [since, until] = [0, 400].map((ms) => new Date(us(startMs + ms) / 1000).toISOString());
    await assertShown(t, await snapshot(daemon, '--since', since, '--until', until), {
      slices: ['GET /slow'],
      samples: ['handle'],
    });
  });

  test("a collector keeps them with their host's trace of that name", async (t) => {
    const fleet = await startFleet(t, { collector: { rules: [{ keep_trace: IS_SLOW }] } });
    const other = await startHost(t, fleet.server.url, { host: 'other' });
    const sendTo = (host, name, durMs) =>
      host.send([
        slice(name, 0, durMs, { args: ids('req-1', 1) }),
        profile([
          [1, `in ${name}`, ids('req-1', 1)],
          [3, `beside ${name}`, NO_SPAN],
        ]),
      ]);
    await Promise.all([sendTo(fleet.host, 'slow', 400), sendTo(other, 'fast', 10)]);
    await forwardAll(other);
    const { perfetto } = await collected(fleet);
    const samples = ['beside fast', 'beside slow', 'in slow'];
    await assertShown(t, perfetto, { slices: ['slow'], samples });
    for (const file of [perfetto, await saveAs('.json', perfetto)]) {
      assert.deepEqual(await functionsIn(file, '--tree', IS_SLOW), ['in slow']);
    }
  });

  for (const name of ['slow-requests', 'node-service']) {
    test(`${name}.json keeps a slow request with what delayed it`, async (t) => {
      const config = path.join(ROOT, 'config/examples', `${name}.json`);
      const failedCall = slice('GET /price', 141, 2, {
        args: { ...ids(FAST, 4), parent_id: hex(3, 16), method: 'GET', status: 503 },
      });
      const input = scratchFile(ndjson([...EVENTS, failedCall]));
      const flags = ['-c', config, '--rules-of', 'traces/slow'];
      await assertShown(t, await convertFiles([input, ...flags]), OF_SLOW);
    });
  }
});
