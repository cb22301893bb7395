// The events that are not slices: instants, counters, flows and stack samples.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertHolds, names, outline } from './support/assertions.mjs';
import { convert } from './support/cli.mjs';
import { event, X } from './support/events.mjs';
import { stringify } from './support/json.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

test('an instant is on its thread, on its process or global', async (t) => {
  const events = [
    X('work', 0, 10),
    event('i', 'default', 1, { args: { n: 1 } }),
    event('I', 'thread', 2, { s: 't' }),
    event('i', 'process', 3, { s: 'p' }),
    event('i', 'global', 4, { s: 'g' }),
  ];
  await assertHolds(t, await convert(events), events);
});

test('marks, objects, memory dumps and clock syncs are instants', async (t) => {
  const phases = [...'RNODvVc'];
  const outputs = await convert(phases.map((ph, i) => event(ph, ph, i, { id: 1, args: { ph } })));
  await inPerfetto(t, outputs, ({ slices }) => {
    assert.deepEqual(
      slices.map(({ name, dur, args }) => [name, dur, args.ph]),
      phases.map((ph) => [ph, 0n, ph]),
    );
  });
});

test('contexts and unknown metadata are skipped, and are no loss', async (t) => {
  const events = [
    event('(', 'context', 0, { id: 1 }),
    X('work', 1, 5),
    event('M', 'num_cpus', 0, { args: { number: 2 } }),
    event(')', 'context', 3, { id: 1 }),
  ];
  await assertHolds(t, await convert(events), [events[1]]);
});

test('a trace with no slices still opens in speedscope', async () => {
  const file = await readSpeedscope(await convert([event('i', 'mark', 5)]));
  assert.deepEqual(file.slices, []);
});

test('a counter has a track for each key, id and process', async (t) => {
  const outputs = await convert([
    event('C', 'heap', 2, { args: { used: 2.5, free: '7' } }),
    event('C', 'heap', 1, { args: { used: -1 } }),
    event('C', 'heap', 3, { args: { used: 9 }, pid: 2 }),
    event('C', 'pool', 4, { args: { size: 2 ** 40 }, id: '0x1' }),
  ]);
  await inPerfetto(t, outputs, ({ counters }) => {
    assert.deepEqual(counters(), [
      { pid: 1n, name: 'heap free', ts: 2000n, value: 7 },
      { pid: 1n, name: 'heap used', ts: 1000n, value: -1 },
      { pid: 1n, name: 'heap used', ts: 2000n, value: 2.5 },
      { pid: 2n, name: 'heap used', ts: 3000n, value: 9 },
      { pid: 1n, name: 'pool id: 0x1 size', ts: 4000n, value: 2 ** 40 },
    ]);
  });
});

const flow = (ph, ts, more) => event(ph, 'hop', ts, { cat: 'ipc', id: 'request-1', ...more });

function draws(promise, events, expected) {
  test(promise, async (t) => {
    await inPerfetto(t, await convert(events), ({ arrows }) => {
      const drawn = arrows().map(({ from, to }) => `${from.name} to ${to.name}`);
      assert.deepEqual(drawn.sort(), expected);
    });
  });
}

draws(
  'a flow joins the innermost slices around its events, also those that arrive later',
  [
    flow('f', 45, { pid: 2, bp: 'e' }),
    flow('s', 2),
    flow('t', 25, { tid: 2 }),
    X('outer', 0, 10),
    X('post', 2, 3),
    X('relay', 20, 10, { tid: 2 }),
    X('run', 40, 10, { pid: 2 }),
  ],
  ['post to relay', 'relay to run'],
);
draws(
  'a plain finish binds to the next slice',
  [X('post', 0, 5), flow('s', 1), X('busy', 8, 4), flow('f', 10), X('run', 20, 5)],
  ['post to run'],
);
draws(
  'a flow id that has finished may be used again',
  ['a', 'b', 'c', 'd'].flatMap((name, i) => [
    X(name, 10 * i, 5),
    flow(i % 2 ? 'f' : 's', 10 * i + 1, { bp: 'e' }),
  ]),
  ['a to b', 'c to d'],
);
draws(
  'bind_id fans out from one slice to many',
  [
    X('source', 0, 5, { bind_id: '0x1', flow_out: true }),
    X('one', 10, 5, { bind_id: '0x1', flow_in: true, tid: 2 }),
    X('two', 20, 5, { bind_id: '0x1', flow_in: true, tid: 3 }),
  ],
  ['source to one', 'source to two'],
);
draws(
  'flow events outside any slice become instants, and keep their arrow',
  [flow('s', 1), flow('f', 5, { tid: 2, bp: 'e' })],
  ['hop to hop'],
);

test('an arrow points forward even if its target slice began before its source', async (t) => {
  const outputs = await convert([
    X('loop', 0, 100, { tid: 2 }),
    X('post', 10, 5),
    flow('s', 11),
    flow('f', 50, { tid: 2, bp: 'e' }),
  ]);
  await inPerfetto(t, outputs, ({ arrows }) => {
    assert.deepEqual(
      arrows().map(({ from, to }) => [from.name, to.tid]),
      [['post', 2]],
    );
  });
});

const stackFrames = {
  1: { name: 'main' },
  2: { name: 'parse', parent: 1 },
  leaf: { name: 'lex', parent: '2' },
};
const samples = [1, 2, 'leaf', 1].map((sf, i) => ({ ts: 10 * i, pid: 1, tid: 7, sf, weight: 1 }));
const sampleEvents = samples.map((sample) => ({ ph: 'P', name: 'sample', ...sample }));

for (const [form, document] of Object.entries({
  'samples after their stackFrames': { traceEvents: [], stackFrames, samples },
  'samples before their stackFrames': { traceEvents: [], samples, stackFrames },
  'P events with sf': { traceEvents: sampleEvents, stackFrames },
})) {
  test(`${form} become stack samples`, async (t) => {
    const outputs = await convert(stringify(document));
    await inPerfetto(t, outputs, (trace) => {
      assert.deepEqual(
        trace.samples().map(({ tid, ts, stack }) => `${tid} ${ts} ${stack}`),
        ['7 0 main', '7 10000 main;parse', '7 20000 main;parse;lex', '7 30000 main'],
      );
    });
    const [{ slices }] = (await readSpeedscope(outputs)).ofKind('samples');
    assert.deepEqual(names(slices), ['main', 'parse', 'lex']);
    assert.deepEqual(outline(slices.slice(1)), ['>parse 10 20', '>>lex 20 10']);
  });
}
