// JSON that tracers print by hand is repaired where it has one meaning, and else costs one event.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { assertOutline, names } from './support/assertions.mjs';
import { convert, traced } from './support/cli.mjs';
import { ANY_TCP_PORT, tailedDir } from './support/daemon.mjs';
import { listed } from './support/listing.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { connect } from './support/sender.mjs';

const slice = (name, ts, more = '') => `{"ph":"X","name":"${name}","ts":${ts},"dur":5${more}}`;
const positions = (stderr) => stderr.match(/:\d+:\d+: /g) ?? [];

for (const [flawed, expected] of [
  [String.raw`"C:\src\new\top.c"`, String.raw`C:\src\new\top.c`],
  [String.raw`"C:\users\"`, 'C:\\users\\'],
  [String.raw`{"D:\dir":"a\tb"}`, { 'D:\\dir': 'a\tb' }],
  ['0,25', 0.25],
  ['-1,5e3', -1500],
  ['1234,567', 1234.567],
  ['1,234,567', 1234567],
  ['{"a":7,250,"b":0,5}', { a: 7.25, b: 0.5 }],
  ['{"a":7,250,"b":1,000.5}', { a: 7250, b: 1000.5 }],
  ['[1,5,inf]', [1, 5, 'inf']],
  ['[-inf,nan,-nan,+Inf,-nan(ind),1.#INF]', ['-inf', 'nan', '-nan', '+Inf', '-nan(ind)', '1.#INF']],
  ['[True,False,None]', [true, false, null]],
  ['[0x7ffe12345678,(nil)]', ['0x7ffe12345678', null]],
  ['{"a":[1, ],\n}', { a: [1] }],
]) {
  test(`the value ${flawed} is repaired, and counted`, async () => {
    const { events, stderr } = await listed(slice('a', 0, `,"args":{"v":${flawed},"n":3}`));
    assert.deepEqual(events[0].args, { v: expected, n: 3 });
    assert.equal(stderr, 'traced: 1 event altered: not valid JSON, and repaired\n');
  });
}

test("a sender's other numbers tell what the comma in 1,500 is", async (t) => {
  const lines = [slice('early', '1,500'), slice('a', '20,5'), slice('b', '30,500')];
  const result = await convert(lines.join('\n'));
  assert.match(result.stderr, /:1:32: a comma in a number may mark decimals or thousands/);
  await assertOutline(t, result, ['a 20.5 5', 'b 30.5 5']);
});

for (const damaged of [
  slice('a 5" disk', 10),
  slice('say "{" or "]"', 10),
  slice('size 5", big', 10),
  slice('x', 10, ',"args":{"list":[1,2}'),
  slice('x', 10, ',"args":{"n":1'),
  slice('x', 10, ',"args":{"q":"a "b"","list":[{"name":"no","ts":1},{"name":"nor","ts":1}]}'),
  '{"ph":"X","ts":10,"name":"open}',
]) {
  test(`${damaged} costs no other event of its line`, async () => {
    for (const gap of ['', ' ']) {
      const items = [slice('a', 0), damaged, slice('b', 20), damaged, slice('c', 30)];
      const { events, stderr } = await listed(`[${items.join(`,${gap}`)}]`);
      assert.deepEqual(names(events), ['a', 'b', 'c']);
      assert.match(stderr, /\b2 events rejected/);
    }
  });
}

const EVENTS = `[${slice('a', 0)},\n${slice('b', 10)}]`;
const BASE = '"baseTimeNanoseconds":7000';

for (const [flaw, text] of Object.entries({
  'bare quotes': `{"otherData":{"command":"sh -c "make all""},${BASE},"traceEvents":${EVENTS}}`,
  'one bare quote': `{${BASE},"name":"5" disk","traceEvents":${EVENTS}}`,
  'a quoted brace': `{"command":"echo "{" x",${BASE},"traceEvents":${EVENTS}}`,
  'a line of its own': `{"otherData":{"c":"x "y""},\n${BASE},\n"traceEvents":${EVENTS}}`,
  indentation: `{\n  "traceName": "run "one"",\n  ${BASE},\n  "traceEvents": ${EVENTS}\n}`,
  backslashes: String.raw`{"dir":"C:\logs\",${BASE},"traceEvents":${EVENTS}}`,
  'a bare word': `{"mode":fast,${BASE},"traceEvents":${EVENTS}}`,
  'a place after the events': `{"traceEvents":${EVENTS},"traceName":"5" disk",${BASE}}`,
})) {
  test(`a flawed member with ${flaw} costs no event, and is reported once`, async () => {
    const { events, stderr } = await listed(text);
    assert.deepEqual(
      events.map(({ name, ts }) => `${name} ${ts}`),
      ['a 7', 'b 17'],
    );
    assert.equal(positions(stderr).length, 1, stderr);
    assert.doesNotMatch(stderr, /rejected/);
  });
}

test('a comma may come before every event', async () => {
  for (const gap of ['', '\n']) {
    const { events, stderr } = await listed(`[${gap},${slice('a', 0)}${gap},${slice('b', 9)}]`);
    assert.deepEqual([names(events), stderr], [['a', 'b'], '']);
  }
});

test('a counter with nothing in it is no lost event', async () => {
  const counters = [',"args":{}', '', ',"args":{"v":null}', ',"args":{"v":nan}'].map(
    (args) => `{"ph":"C","name":"c","ts":1${args}}`,
  );
  const file = scratchFile([slice('a', 0), ...counters].join('\n'));
  const { status, stderr } = await traced(['diff', file, file, '--fail-above', '10']);
  assert.equal(status, 0, stderr);
  assert.doesNotMatch(stderr, /rejected/);
});

test('sockets and tailed files are repaired too, and then redacted', async (t) => {
  const args = String.raw`,"args":{"password":"hunter\2","url":"http://u:hunter2@h/\q"}`;
  const text = (name) =>
    `{"note":"a "b"","traceEvents":[${slice('5" disk', 0)}, ${slice(name, `${Date.now()}000,5`, args)}]}\n`;
  const logs = tailedDir(t);
  const daemon = await logs.start({ listen: [ANY_TCP_PORT] });
  fs.writeFileSync(logs.file('app.log'), text('tailed'));
  const connection = await connect(daemon.address);
  for (const byte of Buffer.from(text('sent'))) await connection.write(Buffer.of(byte));
  assert.deepEqual(await connection.finish(), { received: 2, rejected: 1 });
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
    assert.deepEqual(names(slices).sort(), ['sent', 'tailed']);
    for (const { args: kept } of slices) {
      assert.equal(kept.password, '[redacted]');
      assert.doesNotMatch(kept.url, /hunter/);
    }
  });
});
