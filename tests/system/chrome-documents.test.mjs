// What a Chrome trace holds beside its events' usual fields: a base time, stacks, ftrace text, ids.

import assert from 'node:assert/strict';
import test from 'node:test';
import zlib from 'node:zlib';
import { names } from './support/assertions.mjs';
import { convert, convertFiles } from './support/cli.mjs';
import { startControlled } from './support/controlled.mjs';
import { startDaemon } from './support/daemon.mjs';
import { B, E, event, ndjson, numbered, X } from './support/events.mjs';
import { saveAs } from './support/formats.mjs';
import { listed, listedFiles } from './support/listing.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';

const BASE_US = 1_700_000_000_000_000;
const BASE = `"baseTimeNanoseconds":${BASE_US}000`;
const baseLast = (events, header = '') =>
  `{${header}"traceEvents":${JSON.stringify(events)},${BASE}}`;
const times = ({ events }) => events.map(({ name, ts }) => `${name} ${ts - BASE_US}`);

test('a base time moves the events of its own document, before or after them', async () => {
  const first = `{"baseTimeNanoseconds":${BASE_US - 1e6}000,"traceEvents":[${JSON.stringify(X('a', 500, 1))}]}`;
  const text = first + baseLast([X('b', 100, 1)]) + ndjson([X('c', BASE_US + 200, 1)]);
  for (const result of [
    await listed(text),
    await listed(zlib.gzipSync(text)),
    await listedFiles(['-'], { input: text }),
  ]) {
    assert.deepEqual(times(result), ['a -999500', 'b 100', 'c 200']);
  }
});

test('a base time after many events counts if there is a sign of it, and else is reported', async () => {
  const events = numbered('n', 20_000);
  const isMoved = (result) => result.events.map(({ ts }) => ts >= BASE_US);
  for (const input of [baseLast(events), zlib.gzipSync(baseLast(events, '"schemaVersion":1,'))]) {
    assert.deepEqual(isMoved(await listed(input)), Array(events.length).fill(true));
  }
  const late = await listed(zlib.gzipSync(baseLast(events)));
  assert.deepEqual(isMoved(late), Array(events.length).fill(false));
  assert.match(late.stderr, /"baseTimeNanoseconds" comes too late/);
});

test("a socket takes PyTorch's base time after the events", async (t) => {
  const daemon = await startDaemon(t);
  await daemon.send(baseLast([X('a', 5, 1)], '"schemaVersion":1,'));
  const { perfetto } = await daemon.stopWithOneSegment();
  assert.deepEqual(times(await listedFiles([perfetto])), ['a 5']);
});

test('slices keep their stacks, and their order while they wait for the frames', async (t) => {
  const stackFrames = { 1: { name: 'main' }, 2: { name: 'http://u:pw@h/', parent: 1 } };
  const traceEvents = [
    B('a', 0, { sf: 2 }),
    B('a', 0),
    E('a', 4),
    E('a', 9, { sf: 1 }),
    X('b', 20, 1, { stack: ['main', 'f'], args: { stack: 3 } }),
    X('c', 30, 1, { sf: 7 }),
  ];
  for (const document of [
    { traceEvents, stackFrames },
    { stackFrames, traceEvents },
  ]) {
    const result = await convert(JSON.stringify(document));
    assert.match(result.stderr, /1 event altered: .*stack/);
    await inPerfetto(t, result, ({ slices: [outer, inner, b, c] }) => {
      assert.deepEqual(
        [outer.dur, outer.args['stack[0]'], outer.args['end_stack[0]']],
        [9000n, 'main', 'main'],
      );
      assert.match(outer.args['stack[1]'], /^http:.*@h\/$/);
      assert.deepEqual([inner.args, c.args], [{}, {}]);
      assert.deepEqual(b.args, { stack: 3n, 'event_stack[0]': 'main', 'event_stack[1]': 'f' });
    });
  }
});

test('slices that wait too long on a socket are written without their stacks', async (t) => {
  const daemon = await startControlled(t);
  const traceEvents = numbered('n', 400, { sf: 1, args: { text: 'x'.repeat(10_000) } });
  const receipt = await daemon.send(JSON.stringify({ traceEvents, stackFrames: { 1: {} } }));
  assert.deepEqual(receipt, { received: traceEvents.length, rejected: 0 });
  await daemon.flush();
  assert.equal((await daemon.report()).events.written, traceEvents.length);
  assert.match(await daemon.ask('status'), /\b400 altered: unknown_node/);
});

test('the marks in ftrace text are read, and its other lines are counted', async (t) => {
  const mark = (seconds, text) =>
    ` my-app [2]-12 (   10) [000] ...1 ${seconds}: tracing_mark_write: ${text}`;
  const lines = [
    '# tracer: nop',
    mark('1.000020', 'B|10|draw "a|b"'),
    mark('1.000025', 'C|10|frames|3'),
    mark('1.000030', 'S|10|load|7'),
    ' <idle>-0 [001] d..2 1.000035: sched_switch: prev_comm=swapper',
    mark('1.000040', 'F|10|load|7'),
    mark('1.000050', 'E'),
  ];
  const result = await convert(
    JSON.stringify({ traceEvents: [], systemTraceEvents: lines.join('\n') }),
  );
  assert.match(result.stderr, /\b1 event left out/);
  await inPerfetto(t, result, (trace) => {
    assert.deepEqual(
      trace.slices.map(({ name, pid, tid, ts, dur }) => [name, pid, tid, ts, dur]),
      [
        ['draw "a|b"', 10, 12, 1_000_020_000n, 30_000n],
        ['load', 10, null, 1_000_030_000n, 10_000n],
      ],
    );
    assert.deepEqual(names(trace.counters()), ['frames']);
  });
});

test('metadata may spell a number as text, and a name as a number', async () => {
  const { metadata, stderr } = await listed([
    X('a', 0, 1),
    event('M', 'thread_sort_index', 0, { args: { sort_index: '2' } }),
    event('M', 'process_sort_index', 0, { args: { sort_index: '-3.0' } }),
    event('M', 'thread_name', 0, { args: { name: 7 } }),
  ]);
  assert.equal(stderr, '');
  assert.deepEqual(
    metadata.map(({ args }) => args),
    [{ sort_index: -3 }, { name: '7' }, { sort_index: 2 }],
  );
});

test('the text of an async id is an arg, also after a round trip', async (t) => {
  const pair = (more) => ['b', 'e'].map((ph, i) => event(ph, 'job', i, { cat: 'c', ...more }));
  const input = scratchFile(
    ndjson([
      ...pair({ id: 'order-17' }),
      ...pair({ id2: { local: '0x00ff' } }),
      ...pair({ id: 5, scope: 'db' }),
      ...pair({ id: 6 }),
    ]),
  );
  for (const file of [input, await saveAs('ndjson', input), await saveAs('perfetto', input)]) {
    await inPerfetto(t, await convertFiles([file]), ({ slices }) => {
      const ids = slices.map(({ args }) => args.async_id);
      assert.deepEqual(ids.sort(), ['0x00ff', '5', 'order-17', undefined]);
    });
  }
});

test('a counter keeps a series named token, and one that is redacted is counted', async (t) => {
  const daemon = await startControlled(t);
  await daemon.send([
    event('C', 'lexer', 1, { args: { token: 41, lines: 7, password: 1234 } }),
    event('C', 'login', 2, { args: { password: 1234 } }),
  ]);
  const files = await daemon.flush();
  const { events } = await daemon.report();
  assert.deepEqual([events.filtered, events.rejected], [2, 0]);
  const perfetto = files.find((file) => file.endsWith('.pftrace'));
  await inPerfetto(t, { perfetto }, (trace) => {
    assert.deepEqual(
      trace.counters().map(({ name, value }) => `${name} ${value}`),
      ['lexer lines 7', 'lexer token 41'],
    );
  });
});

test('a counter loses a series named token if the user lists that key', async (t) => {
  const daemon = await startControlled(t, { rules: [{ redact: ['token'] }] });
  await daemon.send([event('C', 'lexer', 1, { args: { token: 41, lines: 7 } })]);
  await inPerfetto(t, await daemon.stopWithOneSegment(), (trace) => {
    assert.deepEqual(
      trace.counters().map(({ name }) => name),
      ['lexer lines'],
    );
  });
});
