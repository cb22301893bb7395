// Logs far larger than the memory bound pass through within it, and their source text stays out.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { assertWithinBound } from './support/assertions.mjs';
import { startDaemon } from './support/daemon.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { assertStacks } from './support/samples.mjs';
import { connect } from './support/sender.mjs';
import { readSpeedscope } from './support/speedscope.mjs';
import { code, F, HEADER, T, tick, VERSION } from './support/v8-log.mjs';

/** Sends `head`, `count` results of `line(i)` and `tail`, and resolves to the receipt. */
async function sendLines(daemon, head, count, line, tail = '') {
  const connection = await connect(daemon.address);
  let text = head;
  for (let i = 0; i < count; i++) {
    text += line(i);
    if (text.length < 1 << 16) continue;
    await connection.write(text);
    text = '';
  }
  await connection.write(text + tail);
  return connection.finish();
}

test('ten million ticks take flat memory, and every file names their function', async (t) => {
  const ticks = 10_000_000;
  const daemon = await startDaemon(t, { args: ['--rotate', '4MiB'] });
  const receipt = await sendLines(
    daemon,
    HEADER + F,
    ticks,
    (i) => `tick,0x1010,${i}000,0,0x0,0\n`,
  );
  assert.deepEqual(receipt, { received: ticks, rejected: 0 });
  assertWithinBound(daemon.peakMiB());

  const segments = await daemon.stop();
  assert.ok(segments.length > 1);
  let totalUs = 0;
  for (const segment of segments) {
    const { weights } = (await readSpeedscope(segment)).active;
    assert.deepEqual([...weights.keys()], ['f']);
    totalUs += weights.get('f').self;
  }
  assert.equal(totalUs, ticks * 1000);
  await inPerfetto(t, segments.at(-1), ({ query }) => {
    assert.deepEqual(query('select name from stack_profile_frame'), [{ name: 'f' }]);
  });
});

test('a million functions take flat memory, and the newest keeps its name', async (t) => {
  const daemon = await startDaemon(t);
  const created = (i) => code(`generatedFunctionNumber${i}`, 0x100000 + 64 * i);
  await sendLines(daemon, HEADER, 1_000_000, created, F + tick(100, [0x1010]));
  assertWithinBound(daemon.peakMiB());
  await assertStacks(t, await daemon.stopWithOneSegment(), ['f']);
});

test('a 600 MB line of source text takes no memory and is written nowhere', async (t) => {
  const secret = 'const password = hunter2; ';
  const piece = secret.repeat(40_000);
  const daemon = await startDaemon(t);
  const head = `${VERSION}script-source,1,/a.js,`;
  const receipt = await sendLines(daemon, head, 600e6 / piece.length, () => piece, `\n${F}${T}`);
  assert.deepEqual(receipt, { received: 1, rejected: 0 });
  assertWithinBound(daemon.peakMiB());

  const assertNowhere = () => {
    const entries = fs.readdirSync(daemon.out, { recursive: true });
    const files = entries.map((name) => path.join(daemon.out, name));
    const texts = files.filter((file) => fs.statSync(file).isFile()).map((f) => fs.readFileSync(f));
    assert.notEqual(texts.length, 0);
    for (const text of [...texts, daemon.stderr]) assert.ok(!text.includes('hunter2'));
  };
  assertNowhere(); // The spool is there only until the files are.
  await assertStacks(t, await daemon.stopWithOneSegment(), ['f']);
  assertNowhere();
});
