// Folded stacks, and the weights of samples on their way through other formats.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { ndjson, X } from './support/events.mjs';
import { saveAs, statsOf, succeed } from './support/formats.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Random, seeds } from './support/random.mjs';
import { code, HEADER, tick } from './support/v8-log.mjs';

const selves = async (file) =>
  Object.fromEntries(
    (await statsOf(file)).functions.filter((f) => f.self).map((f) => [f.name, f.self]),
  );
const folded = async (file) => fs.readFileSync(await saveAs('folded', file), 'utf8');

for (const [kind, text, expected] of [
  [
    'headers',
    '# austin: 3.6.0\n# interval: 100\n\nP1;work 300\n\n# duration: 5000\n',
    { work: 300 },
  ],
  ['other remarks', '# version 2\n#rate: 99\na 1\n// all samples 500\n', { a: 1 }],
  ['stacks that start as remarks do', '#<Class:A>#b;c 3\n//x/y 2\n', { c: 3, '//x/y': 2 }],
  [
    'two counts',
    '# diff\nm;a 10 30\r\nm;b 20 5\nm;gone 7 0\nm;step 2 0 4\n',
    { a: 30, b: 5, 'step 2': 4 },
  ],
  ['two numbers on some lines', 'm;a 10 30\nm;b 5\n', { 'a 10': 30, b: 5 }],
  ['numbered names', 'm;step 1 30\nm;step 2 5\n', { 'step 1': 30, 'step 2': 5 }],
]) {
  test(`folded stacks with ${kind}`, async () => {
    const file = scratchFile(text);
    assert.deepEqual(await selves(file), expected);
    const { stderr } = await succeed(['stats', file]);
    assert.equal(/the second is used/.test(stderr), kind === 'two counts');
  });
}

test('names that look like a remark or a count come back from folded stacks', async () => {
  const back = async (...events) => selves(await saveAs('folded', scratchFile(ndjson(events))));
  assert.deepEqual(await back(X('load 1', 0, 5), X('save 2', 5, 7)), { 'load 1': 5, 'save 2': 7 });
  assert.deepEqual(await back(X('# of rows', 0, 5)), { '# of rows': 5 });
});

test('weights stay weights through Chrome JSON', async (t) => {
  const text = 'main;a 60\nmain;b 30\n(idle) 10\n';
  for (const format of ['chrome', 'ndjson']) {
    const copy = await saveAs(format, scratchFile(text));
    assert.equal(await folded(copy), text);
    await inPerfetto(t, { perfetto: await saveAs('perfetto', copy) }, ({ samples }) => {
      const all = samples();
      assert.equal(all.filter(({ leaf }) => leaf === 'a').length / all.length, 0.6);
    });
  }
});

test('the gaps between ticks do not come back from Chrome JSON as samples', async () => {
  const ticks = [1000, 2000, 900_000].map((time) => tick(time, [0x1010]));
  const log = scratchFile(HEADER + code('f', 0x1000) + ticks.join(''));
  assert.equal(await folded(await saveAs('chrome', log)), 'f 3\n');
});

test('ticks are folded by their lengths only where counting them would mislead', async () => {
  const profile = (lengths) =>
    scratchFile(
      JSON.stringify({
        nodes: ['a', 'b', 'c'].map((functionName, i) => ({
          id: i + 1,
          callFrame: { functionName },
        })),
        startTime: 0,
        endTime: lengths[0] + lengths[1] + lengths[2],
        samples: [1, 2, 3],
        timeDeltas: [0, lengths[0], lengths[1]],
      }),
    );
  assert.equal(await folded(profile([900, 90, 10])), 'a 900\nb 90\nc 10\n');
  assert.equal(await folded(profile([1100, 900, 1000])), 'a 1\nb 1\nc 1\n');
});

test('large counts make small files with the same shares', async (t) => {
  const text = 'main;a 1500001\nmain;b 499990\nmain;rare 3\n';
  for (const input of ['main;work 2000000\n', text]) {
    for (const format of ['perfetto', 'firefox']) {
      assert.ok(fs.statSync(await saveAs(format, scratchFile(input))).size < 1e6, format);
    }
  }
  const perfetto = await saveAs('perfetto', scratchFile(text));
  assert.equal(await folded(perfetto), text);
  await inPerfetto(t, { perfetto }, ({ query }) => {
    const [{ share }] = query(`select avg(f.name = 'a') share from perf_sample s
      join stack_profile_callsite c on c.id = s.callsite_id
      join stack_profile_frame f on f.id = c.frame_id`);
    assert.ok(Math.abs(share - 0.75) < 0.001, `${share}`);
  });
});

for (const seed of seeds(8)) {
  test(`counts that are uneven times are judged by their scatter (seed ${seed})`, async () => {
    const random = new Random(seed);
    const usual = Array.from({ length: 30 }, (_, i) => `f${i}`);
    const run = (names) => {
      const times = new Map();
      for (let i = 0; i < 2000; i++) {
        const name = random.pick(names);
        times.set(name, (times.get(name) ?? 0) + random.between(700, 1400));
      }
      return scratchFile([...times].map(([name, us]) => `main;${name} ${us}\n`).join(''));
    };
    const changes = async (after) =>
      JSON.parse((await succeed(['diff', '--json', run(usual), run(after)])).stdout).changes;
    assert.deepEqual(await changes(usual), []);
    assert.equal((await changes([...usual, ...Array(6).fill('f7')]))[0].name, 'f7');
  });
}
