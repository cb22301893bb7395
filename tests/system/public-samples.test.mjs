// Other projects' sample traces. They are not ours to ship, so these run only where a copy lies
// beside the checkout.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { gunzipSync } from 'node:zlib';
import { assertHolds, assertOutline, outline } from './support/assertions.mjs';
import { convertFiles } from './support/cli.mjs';
import { parse, stringify } from './support/json.mjs';
import { SAMPLES, scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const DIR = path.join(SAMPLES, 'public');
const options = { skip: !fs.existsSync(DIR) && 'needs the samples in ../shared' };

const convertSample = (file) => convertFiles([path.join(DIR, file), '--strict']);
const traceEvent = (name) => `speedscope/trace-event/${name}.json`;

const simple = (...inner) => ['alpha 0 14', '>beta 1 12', ...inner];

// Read off each file. Where slices cross, speedscope's own importer stretches one; we do not.
for (const [name, lines] of Object.entries({
  'end-event-with-empty-stack': ['alpha 0 1'],
  'hermes-multiple-frames': ['[root] 0 14', '>beta 1 1', '>gamma 4 9', '>>beta 4 6'],
  'invalid-x-nesting': ['alpha 0 10', 'beta 5 10'],
  'mismatched-args': ['A 0 10'],
  multiprocess: ['alpha', 'beta', 'delta', 'epsilon', 'eta', 'gamma', 'phi', 'zeta'].map(
    (slice) => `${slice} 0 1`,
  ),
  'out-of-order': ['A 0 10', '>B 1 8', '>>C 2 6'],
  simple: simple('>>gamma 2 5', '>>epsilon 7 4'),
  'simple-object': simple('>>(unnamed) 7 4'),
  'simple-partial': simple('>>gamma 2 5', '>>epsilon 7 4'),
  'unbalanced-name': ['alpha 0 9', 'beta 1 9'],
  'x-events-matching-end': [
    'alpha 0 20',
    ...['>beta 1 2', '>>gamma 2 1', '>gamma 5 2', '>>beta 6 1'],
    ...['>beta 9 2', '>>gamma 10 1', '>gamma 14 2', '>>beta 15 1'],
  ],
  'zero-duration-events': ['A 0 10', '>B 1 0', '>C 2 0', '>D 3 0'],
})) {
  test(`${name}.json shows its slices`, options, async (t) => {
    await assertOutline(t, await convertSample(traceEvent(name)), lines);
  });
}

// Of a pair and a complete event with equal times either may be the parent, so depth is left out.
test('bex-interaction.json shows its slices', options, async (t) => {
  const file = traceEvent('bex-interaction');
  const events = parse(fs.readFileSync(path.join(DIR, file), 'utf8'));
  await assertHolds(t, await convertSample(file), events);
});

test('not-enough-end-events.json keeps its slices open to the end', options, async (t) => {
  const outputs = await convertSample(traceEvent('not-enough-end-events'));
  await inPerfetto(t, outputs, ({ slices }) => {
    assert.deepEqual(outline(slices), ['A 0 unfinished', '>A 1 unfinished', '>>A 10 1']);
  });
  const { slices } = await readSpeedscope(outputs);
  assert.deepEqual(outline(slices), ['A 0 11', '>A 1 10', '>>A 10 1']);
});

test('simple-with-samples.json shows its samples', options, async (t) => {
  const outputs = await convertSample(traceEvent('simple-with-samples'));
  await inPerfetto(t, outputs, ({ samples }) => {
    assert.deepEqual(
      samples().map(({ tid, stack }) => `${tid} depth ${stack.split(';').length}`),
      [1, 1, 2, 3, 1, 2, 2].map((depth) => `7695 depth ${depth}`),
    );
  });
  const [{ name, weights }] = (await readSpeedscope(outputs)).ofKind('samples');
  assert.match(name, /mqt_js/);
  assert.equal(weights.get('[root]').self, 30779);
});

for (const file of [
  'firefox-profiler/chrome-tracing.json.gz',
  'speedscope/Chrome/65/simple-timeline.json.gz',
  'speedscope/Chrome/70/worker.json.gz',
  'speedscope/Chrome/116/Trace-20230603T221323.json.gz',
  'speedscope/source-maps/chrome-85-webpack.json.gz',
]) {
  test(`${path.basename(file)} loses and changes no slice`, options, async (t) => {
    const document = parse(gunzipSync(fs.readFileSync(path.join(DIR, file))).toString());
    // A V8 profile holds no slices, but its samples move the end of unfinished ones. These files
    // are converted whole in cpuprofile.test.mjs.
    const isProfile = (e) => e.ph === 'P' || e.name === 'CpuProfile';
    const traceEvents = (document.traceEvents ?? document).filter((e) => !isProfile(e));
    const input = scratchFile(
      stringify(document.traceEvents ? { ...document, traceEvents } : traceEvents),
    );
    await assertHolds(t, await convertFiles([input, '--strict']), traceEvents);
  });
}
