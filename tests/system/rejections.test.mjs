// A bad line is reported and counted, and costs nothing but itself.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertEachOnce, assertOutline } from './support/assertions.mjs';
import { convert } from './support/cli.mjs';
import { startDaemon } from './support/daemon.mjs';
import { ndjson, numbered, X } from './support/events.mjs';
import { stringify } from './support/json.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { connect } from './support/sender.mjs';

const EVENT_LIMIT_BYTES = 4 << 20;
const [BEFORE, AFTER] = [X('before', 0, 1), X('after', 2, 1)].map((e) => stringify(e));
const SURVIVORS = ['before 0 1', 'after 2 1'];

const rejectedLines = (stderr) =>
  Array.from(stderr.matchAll(/\/input:(\d+):\d+: \S/g), (match) => Number(match[1]));

// Each holds the word "secret", which no message may repeat.
for (const [fault, line] of Object.entries({
  'a line cut in a string': '{"ph":"X","ts":1,"name":"secret',
  'a line cut before a value': '{"name":"secret","ph":"X","ts":1,"args":',
  'a line cut in an array': '{"name":"secret","ph":"X","ts":1,"args":{"list":[1,',
  'a line that lacks its last brace': '{"name":"secret","ph":"X","ts":1,"dur":1',
  'a line that lacks its start': 'secret","ph":"X","ts":1,"dur":1}',
  'a line of log text': 'WARNING: secret {not json}',
  'a bare word as a value': '{"name":"a","ph":"X","ts":1,"dur":1,"args":{"x":secret}}',
  'a stray quote': '{"name":"a "secret"","ph":"X","ts":1,"dur":1}',
  'a comma that may mark decimals or thousands': '{"name":"secret","ph":"X","ts":1,234,"dur":1}',
  'a bad escape after an escaped quote': String.raw`{"name":"\"secret\q","ph":"X","ts":1,"dur":1}`,
  'an event with no time': '{"name":"secret","ph":"X","dur":1}',
  'a time that is no number': '{"name":"a","ph":"X","ts":"secret","dur":1}',
  'a time beyond int64 nanoseconds': '{"name":"secret","ph":"X","ts":1e17,"dur":1}',
  'an unknown phase': '{"name":"a","ph":"secret","ts":1}',
  'nesting past 256': `{"name":"secret","ph":"i","ts":1,"args":{"x":${'['.repeat(300)}${']'.repeat(300)}}}`,
})) {
  test(`${fault} is rejected alone, by its line and without being quoted`, async (t) => {
    const result = await convert(`${BEFORE}\n${line}\n${AFTER}\n`);
    assert.deepEqual(rejectedLines(result.stderr), [2], result.stderr);
    assert.doesNotMatch(result.stderr, /secret/);
    await assertOutline(t, result, SURVIVORS);
  });
}

for (const [place, input, line] of [
  ['the first line', `{"ph":"X","na\n${BEFORE}\n${AFTER}\n`, 1],
  ['the last line', `${BEFORE}\n${AFTER}\n{"ph":"X","ts":1`, 3],
  ['a line of an array', `[\n${BEFORE},\n{"ph":"X","ts":\n${AFTER}\n]`, 3],
  ['an event of a one-line array', `[${BEFORE},{"ph":"X","ts":oops,"args":{}},${AFTER}]`, 1],
]) {
  test(`damage to ${place} costs no other event`, async (t) => {
    const result = await convert(input);
    assert.deepEqual(rejectedLines(result.stderr), [line], result.stderr);
    await assertOutline(t, result, SURVIVORS);
  });
}

test('a line cut at any byte costs no other', async (t) => {
  const whole = stringify(X('cut', 0, 1, { args: { list: [1.5, { key: 'a"b' }, null] } }));
  const events = numbered('n', whole.length - 1);
  const daemon = await startDaemon(t);
  const receipt = await daemon.send(
    events.map((e, i) => `${stringify(e)}\n${whole.slice(0, i + 1)}\n`).join(''),
  );
  assert.deepEqual(receipt, { received: 2 * events.length, rejected: events.length });
  await assertEachOnce(t, await daemon.stop(), events);
});

test('a file says that it lacks rejected lines', async (t) => {
  const input = `${BEFORE}\nnot json\nnor this\n${AFTER}\n`;
  const daemon = await startDaemon(t);
  await daemon.send(input);
  await inPerfetto(t, [await convert(input), await daemon.stopWithOneSegment()], (...traces) => {
    for (const { lost } of traces) assert.equal(lost, 2);
  });
});

test('a flood of bad lines is counted in full and logged in brief', async (t) => {
  const daemon = await startDaemon(t);
  const receipt = await daemon.send(`${BEFORE}\n${'{"ts":secret}\n'.repeat(10_000)}${AFTER}\n`);
  assert.deepEqual(receipt, { received: 10_002, rejected: 10_000 });
  await daemon.stop();
  assert.match(daemon.stderr, /:2:\d+: \S/);
  assert.doesNotMatch(daemon.stderr, /secret/);
  assert.ok(daemon.stderr.split('\n').length < 100, daemon.stderr.slice(0, 2000));
});

test('an event at the size limit is kept, and one past it is rejected alone', async (t) => {
  const sized = (name, bytes) => {
    const padded = (length) => X(name, 1, 1, { args: { text: 'x'.repeat(length) } });
    return padded(bytes - stringify(padded(0)).length);
  };
  const kept = [sized('largest', EVENT_LIMIT_BYTES), X('next', 2, 1)];
  const daemon = await startDaemon(t);
  const receipt = await daemon.send([kept[0], sized('too-large', EVENT_LIMIT_BYTES + 1), kept[1]]);
  assert.deepEqual(receipt, { received: 3, rejected: 1 });
  await assertEachOnce(t, await daemon.stop(), kept);
});

for (const [kind, bytes] of Object.entries({
  HTTP: `POST /events HTTP/1.1\r\nHost: localhost\r\n\r\n${ndjson([X('body', 0, 1)])}`,
  TLS: Buffer.from('16030100f8010000f40303000a0a0a00', 'hex'),
  binary: Buffer.from('7f454c46020101000000000a0a0a0000', 'hex'),
})) {
  test(`a stream of ${kind} is closed with one log line, and the daemon goes on`, async (t) => {
    const daemon = await startDaemon(t);
    const stranger = await connect(daemon.address);
    await stranger.write(bytes);
    await daemon.until(() => stranger.socket.destroyed, 'the stream to be closed');

    const events = [X('next', 0, 1)];
    await daemon.send(events);
    await assertEachOnce(t, await daemon.stop(), events);
    assert.equal(daemon.stderr.split(kind).length - 1, 1, daemon.stderr);
    assert.doesNotMatch(daemon.stderr, /:\d+:\d+: /);
  });
}
