// With a state file emptied, cut or garbled, the daemon starts, saves what is whole, sets the rest
// aside and says so once.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { DAMAGES } from './support/damages.mjs';
import { B, onWallClock } from './support/events.mjs';
import { flushed, logLines, startObserved, stateDir } from './support/observed.mjs';
import { assertSequences, sendSequence } from './support/sequences.mjs';

const SEGMENT = '000002.segment';
const FILES = ['000002.carry', SEGMENT, 'cursors'];

/** One segment is finished. The next has a block for each of two receipts, the last the larger. */
async function killWithState(t) {
  const daemon = await startObserved(t);
  await daemon.send(onWallClock([B('carried', 0)]));
  await sendSequence(daemon, 'finished', 10);
  await flushed(daemon);
  await sendSequence(daemon, 'first', 10);
  await sendSequence(daemon, 'last', 500);
  await daemon.kill();
  assert.deepEqual(fs.readdirSync(stateDir(daemon.config)).sort(), ['000001.segment', ...FILES]);
  return daemon.config;
}

for (const name of FILES) {
  for (const [how, damage] of Object.entries(DAMAGES)) {
    test(`${name} is ${how}`, async (t) => {
      const config = await killWithState(t);
      const file = path.join(stateDir(config), name);
      const damaged = damage(file);

      const daemon = await startObserved(t, config);
      await sendSequence(daemon, 'after', 10);
      await daemon.stop();
      const next = await startObserved(t, config);
      const spooled = name === SEGMENT ? { first: damaged.length && 10 } : { first: 10, last: 500 };
      await assertSequences(t, await next.stop(), { finished: 10, ...spooled, after: 10 });

      assert.deepEqual(logLines(next, /damaged/), []);
      // A kill just after a segment was made leaves it empty too.
      if (name === SEGMENT && damaged.length === 0) return;
      assert.equal(logLines(daemon, /damaged/).length, 1, daemon.stderr);
      if (damaged.length > 0) assert.deepEqual(fs.readFileSync(`${file}.damaged`), damaged);
    });
  }
}
