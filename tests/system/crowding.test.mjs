// A sender that fills the daemon's tables costs only itself.

import assert from 'node:assert/strict';
import test from 'node:test';
import { convertFiles } from './support/cli.mjs';
import { startControlled } from './support/controlled.mjs';
import { startDaemon } from './support/daemon.mjs';
import { B, E, event, onWallClock, processName, threadName, X } from './support/events.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { connect, sendFromAnotherProcess } from './support/sender.mjs';

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i + 10)).flat();
const large = { text: 'x'.repeat(40_000) };

test("another sender's churn leaves an open slice its length and its names", async (t) => {
  const daemon = await startDaemon(t);
  const id = { cat: 'c', id: 1 };
  await daemon.send(
    onWallClock([
      processName('shop'),
      threadName('main'),
      B('long', 0),
      event('b', 'long', 0, id),
      X('near', 90, 10),
    ]),
  );
  await daemon.rotate();
  for (const churn of [
    times(9000, (pid) => [B('leak', 500, { pid }), event('b', 'leak', 500, { pid, id: pid })]),
    [...times(20_000, (tid) => threadName('worker', { tid })), X('work', 500, 1)],
    [...times(7000, (pid) => processName('job', { pid })), X('work', 500, 1)],
    times(40, (pid) => B('large', 600, { pid, args: large })),
  ]) {
    await sendFromAnotherProcess(daemon.address, onWallClock(churn));
    await daemon.rotate();
  }
  await daemon.send(onWallClock([E('long', 2000), event('e', 'long', 2000, id)]));
  const segments = await daemon.stop();

  await inPerfetto(t, [segments[0], segments.at(-1)], (...traces) => {
    const pieces = traces.flatMap(({ slices }) => slices.filter(({ name }) => name === 'long'));
    assert.deepEqual(pieces.map((s) => `${s.process} ${s.thread} ${s.dur / 1000n}`).sort(), [
      'shop main 100',
      'shop main 1900',
      'shop null 100',
      'shop null 1900',
    ]);
  });
});

test('a sender that reconnects gets its begins back beside one with very many threads', async (t) => {
  const daemon = await startControlled(t);
  const crowd = await connect(daemon.address);
  await crowd.write(onWallClock(times(17_000, (tid) => [B('w', 0, { tid }), E('w', 1, { tid })])));
  // Its last thread has no claim of its own, and still shares no stack with another connection.
  await crowd.write(onWallClock([B('held', 0, { tid: 9 })]));
  await daemon.untilReceived(34_001);

  const each = (make) => onWallClock(times(20, (tid) => make({ pid: 2, tid })));
  await daemon.send(each((ids) => B('job', 0, ids)));
  // It takes the place of the connection that has closed.
  await connect(daemon.address);
  await daemon.send([...each((ids) => E('job', 7, ids)), ...onWallClock([E('', 3, { tid: 9 })])]);
  await crowd.write(onWallClock([E('held', 5, { tid: 9 })]));
  await crowd.finish();
  await daemon.stop();

  await inPerfetto(t, await convertFiles([daemon.out]), ({ query }) => {
    assert.deepEqual(
      query("select name, dur, count(*) n from slice where name != 'w' group by 1, 2 order by 1"),
      [
        { name: 'held', dur: 5000n, n: 1n },
        { name: 'job', dur: 7000n, n: 20n },
      ],
    );
  });
});
