// What --filter and each rule do to a trace.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertEachOnce, assertOutline, names, outline } from './support/assertions.mjs';
import { tryConvert } from './support/cli.mjs';
import {
  accountOf,
  convertWithFlags,
  convertWithRules,
  startConfigured,
} from './support/configured.mjs';
import { newUnixAddress, startDaemon } from './support/daemon.mjs';
import {
  B,
  E,
  EPOCH_NS,
  event,
  ndjson,
  numbered,
  onWallClock,
  processName,
  threadName,
  X,
} from './support/events.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { sample, withSamples } from './support/sampled.mjs';
import { assertStacks } from './support/samples.mjs';
import { send } from './support/sender.mjs';
import { readSpeedscope } from './support/speedscope.mjs';
import { code, HEADER, tick } from './support/v8-log.mjs';

const filter = (expression, input) => convertWithFlags(['--filter', expression], input);

test("--filter 'dur > 1ms' leaves names, instants, counters, samples and losses", async (t) => {
  const events = [
    processName('api'),
    threadName('main'),
    X('long', 0, 1001),
    X('short', 2000, 1000),
    event('i', 'mark', 5),
    event('C', 'load', 5, { args: { value: 3 } }),
    sample('main;f', 5),
  ];
  const outputs = await filter('dur > 1ms', `${withSamples(events)}{"ph":"X","ts":oops}\n`);
  assert.deepEqual(accountOf(outputs), { written: 6, filtered: 1, rejected: 1 });
  await inPerfetto(t, outputs, (trace) => {
    assert.deepEqual(
      trace.slices.map((s) => `${s.process}/${s.thread} ${s.name}`),
      ['api/main long', 'api/main mark'],
    );
    assert.deepEqual([trace.counters().length, trace.samples().length, trace.lost], [1, 1, 1]);
  });
});

test('a counter goes by its own name, and each series by that of its track', async () => {
  const events = [
    event('C', 'mem', 5, { args: { heap: 1, rss: 2 } }),
    event('C', 'mem', 5, { id: 7, args: { heap: 1 } }),
    event('C', 'mem pool', 5, { args: { size: 1 } }),
    X('mem heap', 0, 1),
  ];
  for (const [expression, written] of [
    ["name == 'mem'", 2],
    ["name != 'mem'", 2],
    ["name == 'mem pool'", 1],
    ["name == 'mem heap'", 2],
  ]) {
    assert.equal(accountOf(await filter(expression, events)).written, written, expression);
  }
});

test('a dropped begin takes its end along, and its children stay nested', async (t) => {
  const events = [
    B('a', 0),
    B('b', 10),
    B('c', 20),
    X('d', 25, 5),
    E('', 40),
    E('', 50),
    E('', 60),
  ];
  const outputs = await convertWithRules([{ drop: "name == 'b'" }], events);
  await assertOutline(t, outputs, ['a 0 60', '>c 20 20', '>>d 25 5']);
  assert.deepEqual(accountOf(outputs), { written: 5, filtered: 2, rejected: 0 });
});

test('an arrow stays only if both of its slices do', async (t) => {
  const arrow = (id, from, to) => [
    event('s', 'hop', from, { id }),
    event('f', 'hop', to, { id, bp: 'e' }),
  ];
  const events = [
    X('a', 0, 10),
    X('b', 20, 10),
    X('c', 40, 10),
    ...arrow(1, 5, 25),
    ...arrow(2, 6, 45),
  ];
  await inPerfetto(t, await filter("name != 'c'", events), (trace) => {
    assert.deepEqual(names(trace.slices), ['a', 'b']);
    assert.deepEqual(
      trace.arrows().map(({ from, to }) => from.name + to.name),
      ['ab'],
    );
  });
});

test('renamed slices add up, and only later rules see the new name', async () => {
  const events = [X('GET /user/1', 0, 10), X('GET /user/23', 10, 20), X('PUT /user/4', 30, 5)];
  const rules = [
    { drop: "name == 'GET /user/:id'" },
    { rename: '^(\\w+) /user/\\d+', to: '$1 /user/:id' },
    { drop: "name == 'PUT /user/:id'" },
  ];
  const { active } = await readSpeedscope(await convertWithRules(rules, events));
  assert.deepEqual([...active.weights], [['GET /user/:id', { self: 30, total: 30 }]]);
});

const LOG = [
  HEADER,
  code('main', 0x1000),
  code('emit', 0x2000, { at: 'node:internal/events:1:1' }),
  code('work', 0x3000),
  tick(1000, [0x3010, 0x2010, 0x1010]),
  tick(2000, [0x2010, 0x1010]),
  tick(3000, [0x2010]),
].join('');

test('hide_frames gives their time to the callers, and the total stays', async (t) => {
  const outputs = await convertWithRules([{ hide_frames: '^node:internal' }], LOG);
  await assertStacks(t, outputs, ['main;work', 'main', '(hidden frames)']);
  const selfTimes = async (files) => {
    const [{ weights }] = (await readSpeedscope(files)).ofKind('samples');
    return Object.fromEntries([...weights].map(([name, { self }]) => [name, self]));
  };
  assert.deepEqual(await selfTimes(await convertWithRules([], LOG)), {
    main: 0,
    emit: 2000,
    work: 1000,
  });
  assert.deepEqual(await selfTimes(outputs), { main: 1000, work: 1000, '(hidden frames)': 1000 });
});

test("frame is any function's name or file", async (t) => {
  const outputs = await filter("frame == 'main' and frame ~ '^node:'", LOG);
  await assertStacks(t, outputs, ['main;emit;work', 'main;emit']);
});

test('source is the name of the listener', async (t) => {
  const listen = ['shop', 'cron'].map((name) => ({ address: newUnixAddress(), name }));
  const daemon = await startConfigured(t, { listen, rules: [{ drop: "source == 'cron'" }] });
  for (const { address, name } of listen) await send(address, [X(name, 0, 1)]);
  await assertEachOnce(t, await daemon.stop(), [{ name: 'shop' }]);
});

test('convert tells what each rule matched', async () => {
  const rules = [{ drop: "name ~ '[01]'" }, { rename: '2', to: 'two' }, { keep: "name != 'n3'" }];
  const { stderr } = await convertWithRules(rules, numbered('n', 6));
  assert.match(stderr, /drop name ~ '\[01\]': matched 2, dropped 2\n/);
  assert.match(stderr, /rename 2: matched 1\b/);
  assert.match(stderr, /keep name != 'n3': matched 3, dropped 1\n/);
});

test('a filter that leaves nothing still gives files that load', async (t) => {
  const outputs = await filter("name == 'none'", numbered('n', 3));
  assert.deepEqual(accountOf(outputs), { written: 0, filtered: 3, rejected: 0 });
  await assertOutline(t, outputs, []);
});

test('a pattern that would run for ever gives up, and says so', async () => {
  const outputs = await filter("name ~ '^(a+)+$'", [X(`${'a'.repeat(60)}!`, 0, 1), X('aa', 2, 1)]);
  assert.deepEqual(names((await readSpeedscope(outputs)).slices), ['aa']);
  assert.match(outputs.stderr, /gave.up|limit/);
});

test('a mistake in --filter is wrong usage, with a caret and the fix', async () => {
  const input = scratchFile(ndjson([X('a', 0, 1)]));
  const { status, stderr } = await tryConvert([input, '--filter', "dur > 1ms and nmae == 'a'"]);
  assert.equal(status, 2);
  assert.match(stderr, /"nmae".*"name".*\n(.*)dur > 1ms and nmae == 'a'\n\1 {14}\^\n/);
});

/** Resolves to the segments of `dur > 1ms`: one for each batch, which must leave something. */
async function rotated(t, ...batches) {
  const daemon = await startDaemon(t, { args: ['--filter', 'dur > 1ms'] });
  for (const batch of batches) {
    await daemon.send(onWallClock(batch));
    await daemon.rotate();
  }
  return { segments: await daemon.stop(), account: accountOf(daemon) };
}

const outlinesOf = (traces) => traces.map(({ slices }) => outline(slices, EPOCH_NS));
const mark = (ts) => event('i', 'mark', ts, { tid: 2 });

test('a slice that rotation cuts too early to judge is written whole or not at all', async (t) => {
  const { segments, account } = await rotated(
    t,
    [B('long', 0), B('short', 100), mark(200)],
    [mark(300)],
    [E('short', 400), E('long', 5000)],
  );
  await inPerfetto(t, segments, (...traces) =>
    assert.deepEqual(outlinesOf(traces), [['mark 200 0'], ['mark 300 0'], ['long 0 5000']]),
  );
  assert.deepEqual(account, { written: 4, filtered: 2, rejected: 0 });
});

test('the short last piece of a long slice stays', async (t) => {
  const { segments } = await rotated(t, [B('long', 0), mark(2000)], [E('long', 2010)]);
  await inPerfetto(t, segments, (...traces) =>
    assert.deepEqual(outlinesOf(traces), [['long 0 2000', 'mark 2000 0'], ['long 2000 10']]),
  );
});
