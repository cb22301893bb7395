// Every way of wrapping Chrome trace events gives the same slices, however the bytes arrive.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertHolds } from './support/assertions.mjs';
import { convertFiles } from './support/cli.mjs';
import { ANY_TCP_PORT, startDaemon } from './support/daemon.mjs';
import { B, E, ndjson, onWallClock, X } from './support/events.mjs';
import { stringify } from './support/json.mjs';
import { scratchFile } from './support/paths.mjs';
import { connect } from './support/sender.mjs';

// The strings hold what a reader that counts brackets or splits on commas trips over.
const EVENTS = onWallClock([
  B('outer }]', 0, { args: { text: '"},\n{"ph":"X"', path: 'C:\\' } }),
  X('naïve 🔥', 1, 2, { args: { traceEvents: [{ ph: 'X', ts: 1 }] } }),
  E(undefined, 10),
]);

const items = EVENTS.map((e) => stringify(e));
const otherKeys = { otherData: { list: [{ ph: 'X', ts: 1, dur: 1 }, ']}'] }, version: 1 };

const CONTAINERS = {
  NDJSON: ndjson(EVENTS),
  'NDJSON with no last newline': items.join('\n'),
  'NDJSON with a BOM, CRLF and blank lines': `\uFEFF${items.join('\r\n\r\n')}\r\n`,
  'an array on one line': stringify(EVENTS),
  'a pretty-printed array': stringify(EVENTS, 2),
  'an array with a comma before its end': `[${items.join(',')},]`,
  'an array with {} as filler': `[{},${items.join(',')},{}]`,
  'an unclosed array': `[\n${items.join(',\n')}`,
  'an unclosed array that ends in a comma': `[\n${items.join(',\n')},`,
  'an object with other keys first': stringify({ ...otherKeys, traceEvents: EVENTS }),
  'an object with other keys last': stringify({ traceEvents: EVENTS, ...otherKeys }),
  'a pretty-printed object': stringify({ displayTimeUnit: 'ns', traceEvents: EVENTS }, '\t'),
  'an unclosed object': `{"traceEvents":[\n${items.join(',\n')},\n`,
  'two documents in a row': `{"traceEvents":[${items[0]}]}\n[${items.slice(1)}]`,
};

for (const [container, text] of Object.entries(CONTAINERS)) {
  test(`${container} converts`, async (t) => {
    await assertHolds(t, await convertFiles([scratchFile(text), '--strict']), EVENTS);
  });

  test(`${container} streams a byte at a time`, async (t) => {
    const daemon = await startDaemon(t, { listen: [ANY_TCP_PORT] });
    const connection = await connect(daemon.address);
    for (const byte of Buffer.from(text)) await connection.write(Buffer.of(byte));
    assert.deepEqual(await connection.finish(), { received: EVENTS.length, rejected: 0 });
    await assertHolds(t, await daemon.stopWithOneSegment(), EVENTS);
  });
}

test('a value beside the events may be larger than any event', async (t) => {
  const daemon = await startDaemon(t);
  const sources = 'x = "]}"\n'.repeat(1 << 20);
  const receipt = await daemon.send(stringify({ before: sources, traceEvents: EVENTS, sources }));
  assert.deepEqual(receipt, { received: EVENTS.length, rejected: 0 });
  await assertHolds(t, await daemon.stopWithOneSegment(), EVENTS);
});
