// Evented speedscope files that speedscope itself refuses.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertOutline } from './support/assertions.mjs';
import { convert } from './support/cli.mjs';
import { scratchFile } from './support/paths.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const FRAMES = ['a', 'b', 'c'];

/** From events such as `O a 0, C a 5`. */
function evented(text) {
  const events = text.split(', ').map((event) => {
    const [type, name, at] = event.split(' ');
    return { type, frame: FRAMES.indexOf(name), at: Number(at) };
  });
  return JSON.stringify({
    $schema: 'https://www.speedscope.app/file-format-schema.json',
    shared: { frames: FRAMES.map((name) => ({ name })) },
    profiles: [
      { type: 'evented', name: 'p', unit: 'microseconds', startValue: 0, endValue: 20, events },
    ],
  });
}

for (const [fault, events, lines] of [
  [
    'a caller that closes before its callee',
    'O a 0, O b 2, C a 5, C b 7, O c 10, C c 20',
    ['a 0 5', '>b 2 3', 'c 10 10'],
  ],
  [
    'a close that steps back in time',
    'O a 0, O b 4, C b 8, C a 6, O c 10, C c 20',
    ['a 0 8', '>b 4 4', 'c 10 10'],
  ],
  [
    'an open that steps back in time',
    'O a 0, C a 5, O b 3, C b 8, O c 10, C c 20',
    ['a 0 5', 'b 5 3', 'c 10 10'],
  ],
  ['a close of what is not open', 'O a 0, C b 2, C a 5, O c 10, C c 20', ['a 0 5', 'c 10 10']],
  ['a frame that never closes', 'O a 0, C a 5, O c 10', ['a 0 5', 'c 10 10']],
]) {
  test(`${fault} is repaired with a warning, and the rest is kept`, async (t) => {
    const text = evented(events);
    await assert.rejects(readSpeedscope({ speedscope: scratchFile(text, 'in.speedscope.json') }));

    const outputs = await convert(text);
    assert.match(outputs.stderr, /\d+ events? altered: out of order or badly nested, and repaired/);
    await assertOutline(t, outputs, lines);
  });
}

test('a sound file draws no warning', async (t) => {
  const outputs = await convert(evented('O a 0, O b 2, C b 5, C a 5, O c 10, C c 20'));
  assert.equal(outputs.stderr, '');
  await assertOutline(t, outputs, ['a 0 5', '>b 2 3', 'c 10 10']);
});
