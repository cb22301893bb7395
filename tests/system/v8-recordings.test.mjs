// Logs of every era agree with V8's own tool where it is right, and are right where it is not.

import assert from 'node:assert/strict';
import test from 'node:test';
import { convert, convertFiles } from './support/cli.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { count, inGarbageCollector } from './support/samples.mjs';
import { readSpeedscope } from './support/speedscope.mjs';
import { v8Recording } from './support/v8-recordings.mjs';

const WORKERS = ['0xec9a090', '0x7f2b64000f00', '0x7f2b640792d0'].map(
  (isolate) => `workers-node20/isolate-${isolate}-11566-v8`,
);
const TREES = [4, 8, 12, 16, 18, 20, 22, 24, 26].map((version) => `tree-node${version}`);

/** A test of the log `name`, converted whole. */
function testLog(promise, name, check) {
  const { file, needed } = v8Recording(`${name}.log`);
  test(`${name}: ${promise}`, needed, async (t) => check(t, await convertFiles([file])));
}

const place = (name, file) => `${name} ${file.replace(/^\//, '')}`;

// Ticks in bytecode handlers that these functions called, which the official rows leave out.
const MISSED_HANDLER_TICKS = {
  'tree-node18': [['spinD app/tree.js', 2]],
  'tree-node24': [['spinB app/tree.js', 1]],
};

/** The official totals, and the self ticks of each named function over all its tiers. */
function officialFigures(name) {
  const figures = { functions: new Map(MISSED_HANDLER_TICKS[name]) };
  for (const line of v8Recording(`${name}.tsv`).text().split('\n')) {
    const [kind, ticks, row] = line.split('\t');
    if (kind !== 'js') figures[kind] = Number(ticks);
    const match = /^(?:JS|LazyCompile|Function): [~^+*]?(\S+) (.*):\d+:\d+$/.exec(row);
    if (!match) continue;
    const key = place(match[1], match[2]);
    figures.functions.set(key, (figures.functions.get(key) ?? 0) + Number(ticks));
  }
  return figures;
}

for (const name of [...TREES, ...WORKERS, 'deopt-node20', 'moves-node20', 'timers-node22']) {
  const log = v8Recording(`${name}.log`);
  test(`${name}: the figures are those of --prof-process`, log.needed, async (t) => {
    // The official tool knows nothing of inlining.
    const text = log.text().replace(/^code-source-info,.*\n/gm, '');
    const outputs = await convert(Buffer.from(text, 'latin1'));
    const { total, gc, functions } = officialFigures(name);
    assert.notEqual(functions.size, 0);

    await inPerfetto(t, outputs, (trace) => {
      const samples = trace.samples();
      assert.deepEqual([samples.length, count(samples, inGarbageCollector)], [total, gc]);
      const selfTicks = (key) => count(samples, ({ leaf, file }) => place(leaf, file) === key);
      assert.deepEqual(new Map([...functions.keys()].map((k) => [k, selfTicks(k)])), functions);
    });
    const [{ weights }] = (await readSpeedscope(outputs)).ofKind('samples');
    for (const key of functions.keys()) assert.ok(weights.get(key.split(' ')[0]).self > 0, key);
  });
}

for (const name of ['tree-node8', 'tree-node20', 'tree-node26']) {
  testLog('each function is under its true callers', name, (t, outputs) =>
    inPerfetto(t, outputs, ({ samples }) => {
      const stacks = samples().map(({ stack }) => stack);
      for (const path of [
        'alpha;spinA',
        'beta;spinB',
        'beta;gamma;spinC',
        `${'descend;'.repeat(6)}spinD`,
      ]) {
        const all = count(stacks, (stack) => stack.endsWith(path.slice(-6)));
        const right = count(stacks, (stack) => stack.endsWith(`;main;${path}`));
        // A tick in a function's prologue misses its caller.
        assert.ok(right > 0.9 * all, `${right} of ${all} in ${path}`);
      }
    }),
  );
}

const AWKWARD = ['a,b', 'x,0x10,~', 'two\nlines', 'back\\slash', 'lit\\x2Ceral'];
const UNUSUAL = ['say "hi"', 'with space', 'café', '日本語', 'smile😀', 'tab\there'];

for (const [name, total, selfTicks] of [
  ['names-node12', 809, [10, 10, 13, 9, 11]],
  ['names-node20', 228, [10, 9, 9, 11, 10]],
]) {
  testLog('awkward names come out as the program spelled them', name, async (t, outputs) => {
    await inPerfetto(t, outputs, (trace) => {
      const samples = trace.samples();
      assert.equal(samples.length, total);
      assert.deepEqual(
        AWKWARD.map((awkward) => count(samples, ({ leaf }) => leaf === awkward)),
        selfTicks,
      );
    });
    const { frames } = (await readSpeedscope(outputs)).active;
    const fileOf = new Map(frames.map((frame) => [frame.name, frame.file]));
    for (const unusual of [...AWKWARD, ...UNUSUAL]) {
      assert.match(String(fileOf.get(unusual)), /^gen\d+\.js$/, unusual);
    }
    assert.ok(frames.some((frame) => /^lone\ufffd+$/.test(frame.name)));
    assert.ok(frames.some((frame) => frame.name.includes('^(?:a{1,3},"b")+\\d$')));
  });
}

testLog('a name of 3,003 characters is whole', 'names-node20', async (_, outputs) => {
  const { frames } = (await readSpeedscope(outputs)).active;
  assert.equal(frames.find(({ name }) => name.startsWith('longg')).name.length, 3003);
});

testLog(
  'an inlined function has its frame, and deopts are instants',
  'deopt-node20',
  (t, outputs) =>
    inPerfetto(t, outputs, ({ samples, slices }) => {
      // The official rows give sumX 15 ticks; 43 more are in its copy inside phase.
      assert.equal(
        count(samples(), ({ stack }) => stack.endsWith(';phase;sumX')),
        15 + 43,
      );
      assert.deepEqual(
        slices.map(({ name, ts, dur }) => `${name} ${ts / 1000n} ${dur}`),
        [106402, 106552, 170832, 170905, 174477].map((us) => `deopt: wrong map ${us} 0`),
      );
      const { kind, reason, location } = slices[1].args;
      assert.deepEqual([kind, reason], ['deopt-eager', 'wrong map']);
      assert.match(location, /\/app\/deopt\.js:2:85.* inlined at .*\/app\/deopt\.js:4:72/);
    }),
);

testLog(
  'every timer is a slice, and the idle time is a gap',
  'timers-node22',
  async (t, outputs) => {
    await inPerfetto(t, outputs, ({ slices }) => {
      const isTimer = ({ thread, dur }) => thread?.startsWith('V8 timers') && dur >= 0n;
      assert.equal(count(slices, isTimer), 928);
    });
    const roots = (await readSpeedscope(outputs)).calls.filter(({ depth }) => depth === 0);
    const gaps = roots.slice(1).map(({ ts }, i) => Number(ts - roots[i].ts - roots[i].dur) / 1e6);
    assert.ok(Math.abs(Math.max(...gaps) - 282) < 2, `the longest gap is ${Math.max(...gaps)} ms`);
  },
);

const workers = WORKERS.map((name) => v8Recording(`${name}.log`));

test('the logs of one process convert to its threads', workers[0].needed, async (t) => {
  const outputs = await convertFiles(workers.map(({ file }) => file));
  await inPerfetto(t, outputs, ({ samples }) => {
    const [main, first, second] = ['mainSpin', 'firstSpin', 'secondSpin'].map((name) =>
      samples().find(({ leaf }) => leaf === name),
    );
    assert.deepEqual([main.pid, main.tid, first.pid, second.pid], Array(4).fill(11566));
    assert.equal(first.thread, 'worker 0x7f2b64000f00');
    assert.equal(second.thread, 'worker 0x7f2b640792d0');
  });
});

const unknown = ({ leaf }) => leaf === '(unknown)';
const inLibrary = ({ leaf }) => /^\[.*\]$/.test(leaf);

testLog('Chrome 27 has its counted figures', 'public/catapult-2013', (t, outputs) =>
  inPerfetto(t, outputs, (trace) => {
    const samples = trace.samples();
    assert.deepEqual(
      [() => true, inGarbageCollector, inLibrary, unknown].map((kind) => count(samples, kind)),
      [11971, 1831, 8071, 7],
    );
    assert.equal(
      count(trace.slices, ({ thread }) => thread?.startsWith('V8 timers')),
      14653,
    );
  }),
);

testLog('ticks without times are kept', 'public/tickprocessor-test', (t, outputs) =>
  inPerfetto(t, outputs, (trace) => {
    const samples = trace.samples();
    const leaves = ['(unknown)', '[shell]', '[libm-2.7.so]', '[ffffe000-fffff000]'];
    assert.equal(samples.length, 13);
    assert.deepEqual(
      leaves.map((name) => count(samples, ({ leaf }) => leaf === name)),
      [2, 4, 4, 1],
    );
  }),
);

testLog('every tick is kept', 'public/speedscope/node/8.5.0/isolate-0x102802600-v8', (t, outputs) =>
  inPerfetto(t, outputs, ({ samples }) => assert.equal(samples().length, 93)),
);
