// What becomes of each kind of v8.log line.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { assertOutline, outline } from './support/assertions.mjs';
import { convert } from './support/cli.mjs';
import { startDaemon } from './support/daemon.mjs';
import { dump, statsOf } from './support/formats.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { assertEachTickOnce, assertStacks, timeline } from './support/samples.mjs';
import { connect } from './support/sender.mjs';
import { readSpeedscope } from './support/speedscope.mjs';
import { code, F, HEADER, hex, IN_F, numberedLog, T, tick, VERSION } from './support/v8-log.mjs';

const G = code('g', 0x2000);
const IN_G = 0x2010;
const NOWHERE = 0x7010;
const LIBRARY = 'shared-library,/no/such/libx.so,0x40000,0x50000,0\n';
const builtin = (type, name) => `code-creation,${type},2,5,0x3000,64,${name}\n`;

/** A tick at each address, a millisecond apart. */
const ticksAt = (...addresses) => addresses.map((pc, i) => tick(1000 * (i + 1), [pc])).join('');

/** The same tick before and after `lines`. */
const around = (lines, stack) => tick(100, stack) + lines + tick(200, stack);
const HIGH = 0x7f0000001000;
const CODE_RANGE = 'new,CodeRange,0x7f0000000000,0\n';
const IN_COPY = 0x7f0000000000 + 2 ** 29 - 2 ** 18 + 0x10;

for (const [promise, lines, stacks] of [
  [
    'every tier marker is taken, even one not yet invented',
    ['^', "o*'", '%!', '']
      .map((marker, i) => code(`f${i}`, 0x1000, { marker }) + tick(1000 * i, [IN_F]))
      .join(''),
    ['f0', 'f1', 'f2', 'f3'],
  ],
  ['callers are above the leaf', F + G + tick(100, [IN_G, IN_F, IN_F]), ['f;f;g']],
  ['an unknown caller is dropped', F + G + tick(100, [IN_G, NOWHERE, IN_F]), ['f;g']],
  ...Object.entries({ short: 0x1000, long: HIGH }).flatMap(([length, at]) =>
    [
      ['new code', code('h', at), 'h;g'],
      ['a move', `code-move,${hex(at)},0x5000\n`, 'g'],
      ['inlining', `code-source-info,${hex(at)},1,0,9,C0O1I0,F0O2,S0xa000\n`, 'f;g;g'],
    ].map(([change, line, after]) => [
      `a caller at a ${length} address is named afresh after ${change}`,
      code('f', at) + G + around(line, [IN_G, at + 0x10]),
      ['f;g', after],
    ]),
  ),
  [
    'code replaces the copy of a builtin as a caller',
    CODE_RANGE + builtin('Builtin', 'Add') + G + around(code('h', IN_COPY - 0x10), [IN_G, IN_COPY]),
    ['Add;g', 'h;g'],
  ],
  [
    'a caller is not taken for one whose address ends the same',
    F +
      G +
      code('h', HIGH) +
      code('i', 0x11000) +
      [[IN_F], [0x11010], [HIGH + 0x10], [IN_G, IN_F, IN_F], [0x11010, IN_F]]
        .map((callers, i) => tick(1000 * i, [IN_G, ...callers]))
        .join(''),
    ['f;g', 'i;g', 'h;g', 'f;f;g;g', 'f;i;g'],
  ],
  [
    'a caller with a sign counts from the last such, or from the leaf',
    `${F}${G}tick,0x2010,100,0,0x0,0,-1000,0x1010,+0x1000\ntick,0x1010,200,0,0x0,0,+0x1000\ntick,0x2010,300,0,0x0,0,+0x1000\n`,
    ['g;f;f;g', 'g;f', 'g'],
  ],
  ['an unknown leaf keeps its callers', F + tick(100, [NOWHERE, IN_F]), ['f;(unknown)']],
  [
    'code has its first and last byte, and no more',
    F + ticksAt(0xfff, 0x1000, 0x103f, 0x1040),
    ['(unknown)', 'f', 'f', '(unknown)'],
  ],
  ['a tick does not know later code', T + F + tick(200, [IN_F]), ['(unknown)', 'f']],
  [
    'moved code leaves its old place',
    `${F}code-move,0x1000,0x2000\n${ticksAt(0x2010, IN_F)}`,
    ['f', '(unknown)'],
  ],
  ['deleted code is gone', `${F}${T}code-delete,0x1000\n${tick(200, [IN_F])}`, ['f', '(unknown)']],
  [
    'new code evicts all that it overlaps',
    F + code('g', 0x1030) + ticksAt(IN_F, 0x1038),
    ['(unknown)', 'g'],
  ],
  [
    'a native callback replaces the leaf',
    `${F}code-creation,Callback,-2,5,0x3000,1,read\ntick,0x7010,100,1,0x3000,6,0x1010\n`,
    ['f;Callback: read'],
  ],
  [
    'the top of the stack is a caller only if it is in a function',
    `${F}${G}${builtin('Builtin', 'Add')}tick,0x2010,100,0,0x1010,0\ntick,0x2010,200,0,0x3010,0\n`,
    ['f;g', 'g'],
  ],
  ['an overflow mark is no frame', `${F}${G}tick,0x2010,100,0,0x0,0,overflow,0x1010\n`, ['f;g']],
  ['a builtin has its name', F + builtin('Builtin', 'Add') + tick(100, [0x3010, IN_F]), ['f;Add']],
  [
    "a bytecode handler's tick goes to its caller",
    F + builtin('BytecodeHandler', 'Ldar') + tick(100, [0x3010, IN_F]),
    ['f'],
  ],
  [
    'a library is the union of its lines',
    `${LIBRARY}shared-library,/no/such/libx.so,0x40000,0x60000,0\n${ticksAt(0x40010, 0x55000, 0x60000)}`,
    ['[libx.so]', '[libx.so]', '(unknown)'],
  ],
  [
    'a VM state is a frame above the leaf',
    F + G + [0, 1, 2, 3, 4, 5, 6, 7].map((state) => tick(state, [IN_G, IN_F], state)).join(''),
    [
      'f;g',
      'f;(garbage collector);g',
      'f;(parser);g',
      'f;(bytecode compiler);g',
      'f;(compiler);g',
      'f;g',
      'f;g',
      'f;(atomics wait);g',
    ],
  ],
  ['a line of an unknown kind is skipped', `${F}hologram,1,2\n${T}`, ['f']],
]) {
  test(promise, async (t) => assertStacks(t, await convert(HEADER + lines), stacks));
}

const OLD_F = 'code-creation,LazyCompile,0,0x1000,64,"f a.js:1",0x9000,~\n';

for (const [era, log] of Object.entries({
  2013: `${OLD_F}tick,0x1010,0xbff0,100,0,0x0,0\n`,
  2014: OLD_F + T,
  2017: `v8-version,6,2,414,50,0\ncode-creation,LazyCompile,18,5,0x1000,64,"f a.js:1:1",0x9000,~\n${T}`,
})) {
  test(`the layout of ${era} is read`, async (t) => {
    await inPerfetto(t, await convert(log), ({ samples }) => {
      assert.deepEqual(timeline(samples()), ['f 100']);
    });
  });
}

test('VM states are numbered as the version that wrote them did', async (t) => {
  const log = `v8-version,5,1,281,111,0\n${OLD_F}${tick(100, [IN_F], 2)}`;
  await assertStacks(t, await convert(log), ['(compiler);f']);
});

test('half a tick at the end is counted as lost', async (t) => {
  const outputs = await convert(`${VERSION}${F}${T}tick,0x1010,20`);
  await assertStacks(t, outputs, ['f']);
  await inPerfetto(t, outputs, ({ lost }) => assert.equal(lost, 1));
});

test('moves from unknown addresses are counted, not reported one by one', async (t) => {
  const strays = 'code-move,0x5000,0x6000\n'.repeat(37);
  const result = await convert(
    `${VERSION}${strays}${F}code-move,0x1000,0x2000\n${ticksAt(0x2010)}`,
  );
  await assertStacks(t, result, ['f']);
  assert.match(result.stderr, /moves.*\b37\b/);
  assert.equal(result.stderr.match(/moves/g).length, 1, result.stderr);
});

test("a function's tiers are one frame, with its file, line and column", async (t) => {
  const at = '/my app/a.js:7:15';
  const outputs = await convert(
    HEADER +
      code('f', 0x1000, { at }) +
      code('f', 0x2000, { at, marker: '*' }) +
      code('', 0x3000, { at: '/b.js:2:3' }) +
      ticksAt(0x1010, 0x2010, 0x3010),
  );
  await inPerfetto(t, outputs, ({ samples }) => {
    assert.deepEqual(
      samples().map(({ leaf, file }) => `${leaf} in ${file}`),
      ['f in /my app/a.js', 'f in /my app/a.js', '(anonymous) b.js:2 in /b.js'],
    );
  });
  assert.deepEqual((await readSpeedscope(outputs)).active.frames, [
    { name: 'f', file: '/my app/a.js', line: 7, col: 15 },
    { name: '(anonymous)', file: '/b.js', line: 2, col: 3 },
  ]);
});

test('a tick lasts until the next, but an idle gap stays a gap', async () => {
  const ticks = tick(0, [IN_F]) + tick(1200, [IN_G]) + tick(4200, [IN_F]) + tick(90_000, [IN_G]);
  const { calls } = await readSpeedscope(await convert(HEADER + F + G + ticks));
  assert.deepEqual(outline(calls), ['f 0 1200', 'g 1200 3000', 'f 4200 1000', 'g 90000 1000']);
});

test('deep stacks that differ only in the leaf make small files', async () => {
  const callers = Array(250).fill(IN_F);
  const ticks = Array.from({ length: 2000 }, (_, i) =>
    tick(1000 * i, [i % 2 ? IN_F : IN_G, ...callers]),
  );
  const outputs = await convert(HEADER + F + G + ticks.join(''));
  for (const file of [outputs.perfetto, outputs.speedscope]) {
    assert.ok(fs.statSync(file).size < 100 * ticks.length, file);
  }
  assert.equal((await readSpeedscope(outputs)).active.weights.get('g').self, 1_000_000);
});

test('a stack of over 1,024 frames loses its outermost', async () => {
  const lines = [1023, 1024, 20_000, 3].map((depth, i) =>
    tick(1000 * i, [IN_G, ...Array(depth - 1).fill(IN_F), 0x3010]),
  );
  const outputs = await convert(HEADER + F + G + code('main', 0x3000) + lines.join(''));
  const { weights } = (await readSpeedscope(outputs)).active;
  assert.deepEqual([weights.get('main').total, weights.get('g').self], [2000, 4000]);
});

test('timers are slices on a thread of their own', async (t) => {
  const outputs = await convert(`${HEADER}${F}timer-event-start,V8.Execute,10
timer-event-start,V8.CompileCode,20
timer-event-end,V8.CompileCode,50
${T}timer-event,V8.Mark,150
timer-event-end,V8.Execute,200
timer-event,V8.GCScavenger,300,40
`);
  const lines = ['V8.Execute 10 190', '>V8.CompileCode 20 30', '>V8.Mark 150 0'];
  await assertOutline(t, outputs, [...lines, 'V8.GCScavenger 300 40']);
  await inPerfetto(t, outputs, ({ slices, samples }) => {
    for (const { thread, tid } of slices) {
      assert.match(thread, /^V8 timers/);
      assert.notEqual(tid, samples()[0].tid);
    }
  });
});

test('the version, distortion and plot range label the process', async (t) => {
  const outputs = await convert(`${VERSION}distortion,4517\nplot-range,123,987\n${F}${T}`);
  await inPerfetto(t, outputs, ({ labels }) => {
    for (const part of [/V8 11\.3/, /4517/, /123.*987/]) assert.match(labels().join(), part);
  });
});

test('a log is read from a socket in pieces cut anywhere', async (t) => {
  const log = numberedLog('f', 20);
  const daemon = await startDaemon(t);
  const connection = await connect(daemon.address);
  for (const piece of log.whole.match(/.{1,7}/gs)) await connection.write(piece);
  assert.deepEqual(await connection.finish(), { received: log.names.length, rejected: 0 });
  await assertEachTickOnce(t, await daemon.stop(), log.names);
});

test('Windows paths stay as written, whether the version escapes them or quotes them', async () => {
  const [library, script] = ['C:\\bin\\node.exe', '\\\\nas\\new\\x64\\a.js'];
  for (const [version, spell] of [
    ['6,2,414,50,0', (text) => `"${text}"`],
    ['11,3,244,8,-node.38,0', (text) => text.replaceAll('\\', '\\\\')],
  ]) {
    const log = scratchFile(`v8-version,${version}
shared-library,${spell(library)},0x1000,0x2000,0
code-creation,LazyCompile,0,5,0x3000,64,${spell(`f ${script}:1:1`)},0x9000,~
code-deopt,50,64,0x3000,-1,0,${spell('eager')},${spell(`<${script}:1:1>`)},${spell('why')}
tick,0x1010,100,0,0x0,0,0x3010
`);
    const { functions } = await statsOf(log);
    assert.deepEqual(
      functions.map(({ file }) => file),
      [library, script],
    );
    const { events } = await dump(log);
    assert.equal(events.find(({ ph }) => ph === 'i').args.location, `<${script}:1:1>`);
  }
});
