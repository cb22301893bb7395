// `traced diff`: what it shows, what it takes for noise, and when it fails.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { names } from './support/assertions.mjs';
import { traced } from './support/cli.mjs';
import { ndjson, X } from './support/events.mjs';
import { sampledProfile, saveAs, succeed } from './support/formats.mjs';
import { scratchFile } from './support/paths.mjs';
import { Random, seeds } from './support/random.mjs';

const STEPS = { query: 4000, render: 2000, parse: 1000, log: 5 };
const FUNCTIONS = Array.from({ length: 40 }, (_, i) => `f${i}`);

/** Rounds of STEPS, each up to half longer or shorter than usual, times its entry in `factors`. */
function slicesRun(random, rounds, factors = {}) {
  const events = [];
  for (let ts = 0, round = 0; round < rounds; round++) {
    for (const [name, usual] of Object.entries(STEPS)) {
      const dur = Math.round((usual * (factors[name] ?? 1) * random.between(50, 150)) / 100);
      events.push(X(name, ts, dur));
      ts += dur + 1;
    }
  }
  return scratchFile(ndjson(events));
}

function samplesRun(random, count, leaves = FUNCTIONS) {
  const samples = Array.from({ length: count }, () => [['main', random.pick(leaves)], 1]);
  return scratchFile(JSON.stringify(sampledProfile(samples, 'milliseconds')));
}

const changes = async (...args) =>
  JSON.parse((await succeed(['diff', '--json', ...args])).stdout).changes;

for (const seed of seeds(8)) {
  test(`neither noise nor a longer run is a change (seed ${seed})`, async () => {
    const random = new Random(seed);
    assert.deepEqual(await changes(slicesRun(random, 30), slicesRun(random, 30)), []);
    assert.deepEqual(await changes(slicesRun(random, 100), slicesRun(random, 1000)), []);
    assert.deepEqual(await changes(samplesRun(random, 1000), samplesRun(random, 5000)), []);
  });

  test(`the change that costs most comes first (seed ${seed})`, async () => {
    const random = new Random(seed);
    const factors = { query: 1.5, parse: 2, render: 0.75, log: 3 };
    const rows = await changes(slicesRun(random, 500), slicesRun(random, 300, factors));
    assert.deepEqual(names(rows), ['query', 'parse', 'render'], 'log is too small to matter');
    for (const { name, percent } of rows) {
      assert.ok(Math.abs((1 + percent / 100) / factors[name] - 1) < 0.1, `${name}: ${percent}%`);
    }

    const hotter = [...FUNCTIONS, 'f7', 'f7', 'f7'];
    const [first] = await changes(samplesRun(random, 4000), samplesRun(random, 2000, hotter));
    assert.deepEqual([first.kind, first.name], ['function', 'f7']);
  });
}

test('the formats of the two recordings do not matter', async () => {
  const random = new Random(1);
  const hotter = [...FUNCTIONS, 'f7', 'f7', 'f7'];
  for (const [before, after, name, formats] of [
    [slicesRun(random, 200), slicesRun(random, 200, { parse: 2 }), 'parse', []],
    [samplesRun(random, 2000), samplesRun(random, 2000, hotter), 'f7', ['folded']],
  ]) {
    for (const format of ['perfetto', 'speedscope', 'firefox', 'chrome', ...formats]) {
      const copy = await saveAs(format, before);
      assert.deepEqual(await changes(before, copy), [], format);
      assert.deepEqual(names(await changes(copy, after)), [name], format);
    }
  }
});

test('counts that all have one factor are judged by the samples behind them', async () => {
  const random = new Random(1);
  const inMicroseconds = () => saveAs('folded', samplesRun(random, 1000));
  assert.deepEqual(await changes(await inMicroseconds(), await inMicroseconds()), []);
});

const steady = (lengths) =>
  scratchFile(
    ndjson(
      Object.entries(lengths).flatMap(([name, dur], tid) =>
        Array.from({ length: 100 }, (_, i) => X(name, i * 10_000, dur, { tid: tid + 1 })),
      ),
    ),
  );

test('the table shows slices that grew, came and went', async () => {
  const before = steady({ a: 1000, old: 300, same: 50 });
  const { stdout } = await succeed(['diff', before, steady({ a: 2000, fresh: 100, same: 50 })]);
  assert.deepEqual(
    stdout
      .trim()
      .split('\n')
      .map((line) => line.trim().replace(/ +/g, ' ')),
    [
      'CHANGE BEFORE AFTER N BEFORE N AFTER SLICE, BY MEAN LENGTH',
      '+100% 1 ms 2 ms 100 100 a',
      'gone 300 us - 100 0 old',
      'new - 100 us 0 100 fresh',
    ],
  );
  assert.match((await succeed(['diff', before, before])).stdout, /^No change/);
});

test('a root that was renamed is judged against the one that it replaces', async () => {
  const before = steady({ get: 1000, put: 4000 });
  const against = (after) => traced(['diff', before, steady(after), '--fail-above', '10']);
  assert.equal((await against({ read: 1000, put: 4000 })).status, 0);
  assert.equal((await against({ a: 1500, b: 6000 })).status, 0, 'which is which is unknown');
  const slower = await against({ read: 1500, put: 4000 });
  assert.match(slower.stdout.toString(), /\+50% .* get -> read\n/);
  assert.equal(slower.status, 1);
});

test('exit codes, with and without --fail-above', async () => {
  const [base, slower] = [steady({ a: 1000 }), steady({ a: 1200 })];
  const cutShort = scratchFile(fs.readFileSync(base).subarray(0, -20));
  const [counts, moreCounts] = [scratchFile('f 1000\n'), scratchFile('f 1000\ng 200\n')];
  for (const [why, args, expected] of [
    ['no limit', [base, slower], 0],
    ['above', [base, slower, '--fail-above', '19'], 1],
    ['above, in JSON', [base, slower, '--fail-above', '19%', '--json'], 1],
    ['below', [base, slower, '--fail-above', '21'], 0],
    ['faster', [slower, base, '--fail-above', '0'], 0],
    ['a new slice', [base, steady({ a: 1000, b: 500 }), '--fail-above', '10'], 0],
    ['a new function', [counts, moreCounts, '--fail-above', '10'], 1],
    [
      'a row that --top hides',
      [steady({ a: 9000, b: 1000 }), steady({ a: 10, b: 1200 }), '--top=1', '--fail-above=10'],
      1,
    ],
    [
      'filtered out',
      [steady({ a: 9, b: 9 }), steady({ a: 9, b: 99 }), "--filter=name == 'a'", '--fail-above=0'],
      0,
    ],
    ['cut short', [base, cutShort], 0],
    ['cut short, with a limit', [base, cutShort, '--fail-above', '10'], 1],
    ['nothing to compare', [base, counts], 1],
    ['a missing file', [base, 'missing'], 1],
    ['one recording', [base], 2],
    ['no percentage', [base, slower, '--fail-above', 'ten'], 2],
  ]) {
    const { status, stderr } = await traced(['diff', ...args]);
    assert.equal(status, expected, `${why}: ${stderr}`);
  }
});
