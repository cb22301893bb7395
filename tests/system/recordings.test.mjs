// What real producers write comes out value for value, converted and streamed.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { assertHolds, assertSameLines } from './support/assertions.mjs';
import { convertFiles } from './support/cli.mjs';
import { configFile } from './support/configured.mjs';
import { ANY_TCP_PORT, newUnixAddress, startDaemon } from './support/daemon.mjs';
import { PRODUCERS, recording } from './support/recordings.mjs';

const threadOf = ({ pid, tid }) => `${pid}/${tid}`;

function assertThreadsNamed({ slices }, events) {
  const metadata = events.filter((e) => e.ph === 'M' && e.name === 'thread_name' && e.pid !== 0);
  const sent = new Map(metadata.map((e) => [threadOf(e), e.args.name]));
  const shown = new Map(slices.map((slice) => [threadOf(slice), slice.thread]));
  for (const [thread, name] of sent) {
    if (shown.has(thread)) assert.equal(shown.get(thread), name);
  }
}

/** Each flow from one thread to another is an arrow between those threads. */
function assertFlowsDrawn(trace, events) {
  const key = (e) => `${e.cat} ${e.name} ${e.id}`;
  const starts = new Map(events.filter((e) => e.ph === 's').map((e) => [key(e), e]));
  const sent = events
    .filter((e) => e.ph === 'f' && starts.get(key(e))?.ts <= e.ts)
    .map((e) => ({ from: starts.get(key(e)), to: e }));
  if (sent.length === 0) return;

  const hops = (arrows) =>
    arrows
      .filter(({ from, to }) => threadOf(from) !== threadOf(to))
      .map(({ from, to }) => `${threadOf(from)} to ${threadOf(to)}`);
  assertSameLines(hops(trace.arrows()), hops(sent));
}

for (const producer of PRODUCERS) {
  test(`a recording of ${producer} loses and changes nothing`, async (t) => {
    const { original, lines, events } = recording(producer);
    const alsoInPerfetto = (trace) => {
      assertThreadsNamed(trace, events);
      assertFlowsDrawn(trace, events);
    };

    await t.test('converted', async (t) => {
      await assertHolds(t, await convertFiles([original, '--strict']), events, { alsoInPerfetto });
    });

    for (const [how, file, address] of [
      ['streamed as NDJSON over a Unix socket', lines, newUnixAddress()],
      ['streamed as written over TCP', original, ANY_TCP_PORT],
    ]) {
      await t.test(how, async (t) => {
        // Chromium's own requests carry an API key.
        const args = ['--rotate', '1GiB', '-c', configFile({ redact_credentials: false })];
        const daemon = await startDaemon(t, { listen: [address], args });
        const receipt = await daemon.send(fs.readFileSync(file));
        assert.deepEqual(receipt, { received: events.length, rejected: 0 });
        const segment = await daemon.stopWithOneSegment();
        await assertHolds(t, segment, events, { streamed: true, alsoInPerfetto });
      });
    }
  });
}
