// The ids and names of processes and threads.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertOutline } from './support/assertions.mjs';
import { convert } from './support/cli.mjs';
import { processName, threadName, X } from './support/events.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const work = X('work', 0, 1, { pid: 40, tid: 41 });
const metadata = [processName('server', { pid: 40 }), threadName('pool', { pid: 40, tid: 41 })];

for (const [where, events] of Object.entries({
  first: [...metadata, work],
  last: [work, ...metadata],
})) {
  test(`metadata that comes ${where} names the process and the thread`, async (t) => {
    const outputs = await convert(events);
    await inPerfetto(t, outputs, ({ slices: [{ pid, process, tid, thread }] }) => {
      assert.deepEqual([pid, process, tid, thread], [40, 'server', 41, 'pool']);
    });
    assert.match((await readSpeedscope(outputs)).active.name, /server.*pool|pool.*server/);
  });
}

// `label` is where Perfetto shows an id that does not fit its own.
for (const [key, label, ids] of [
  ['tid', 'thread', [0, 1]],
  ['tid', 'thread', [140000000000001, 140000000000002]],
  ['tid', 'thread', [7, 2 ** 32 + 7]],
  ['tid', 'thread', ['main', 'io']],
  ['pid', 'process', [0, 1]],
  ['pid', 'process', [-1, 3000000000]],
  ['pid', 'process', ['Spans', 'GPU']],
]) {
  test(`${key}s ${ids.join(' and ')} stay apart and show their original ids`, async (t) => {
    const outputs = await convert(ids.map((id, i) => X('work', i, 10 - 2 * i, { [key]: id })));
    await assertOutline(t, outputs, ['work 0 10', 'work 1 8']);

    const showing = (id) => new RegExp(`(?<![\\w-])${id}\\b`);
    await inPerfetto(t, outputs, ({ slices }) => {
      assert.notEqual(slices[0][key], slices[1][key]);
      slices.forEach((slice, i) => assert.match(`${slice[key]} ${slice[label]}`, showing(ids[i])));
    });
    for (const { name, slices } of (await readSpeedscope(outputs)).ofKind('thread')) {
      assert.match(name, showing(ids[slices[0].ts === 0n ? 0 : 1]));
    }
  });
}

test('one tid in two processes is two threads', async (t) => {
  const outputs = await convert([X('a', 0, 10), X('b', 1, 5, { pid: 2 })]);
  await assertOutline(t, outputs, ['a 0 10', 'b 1 5']);
  await inPerfetto(t, outputs, ({ slices }) => {
    assert.deepEqual(
      slices.map(({ pid, tid }) => `${pid}/${tid}`),
      ['1/1', '2/1'],
    );
  });
});

test('a number given to a string id does not collide with a real one', async (t) => {
  const pids = ['Spans', 1, 2, 3];
  const outputs = await convert(pids.map((pid, i) => X('work', i, 1, { pid })));
  await inPerfetto(t, outputs, ({ slices }) => {
    assert.equal(new Set(slices.map((slice) => slice.pid)).size, pids.length);
  });
});
