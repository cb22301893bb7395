// The text of perf script. The lines have the layout of perf 6.1 and of simpleperf.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { convertFiles, traced } from './support/cli.mjs';
import { statsOf, succeed } from './support/formats.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { importInSpeedscope, readSpeedscope } from './support/speedscope.mjs';

const frame = (text, address = '1187') => `\t${address.padStart(16)} ${text}\n`;
const sample = (header, ...names) =>
  `${header} \n${names.map((name) => frame(`${name}+0x1f (/bin/app)`)).join('')}\n`;
const clock = (time, name, task = 'app  7/7') =>
  sample(`${task} [001] ${time}:     250000 cpu-clock:ppp:`, name, 'main');
const selvesIn = ({ functions }) =>
  Object.fromEntries(functions.filter((f) => f.self).map((f) => [f.name, f.self]));
const selves = async (text, ...args) => selvesIn(await statsOf(scratchFile(text), ...args));

async function read(text, ...args) {
  const { stdout, stderr } = await succeed(['stats', '--json', scratchFile(text), ...args]);
  const stats = JSON.parse(stdout);
  return { stats, self: selvesIn(stats), stderr };
}

const STACK = `\n${frame('leaf+0x1f (/bin/app)')}${frame('main (/bin/app)')}\n`;
const LONE = '     55d0c0de1187 leaf+0x1f (/bin/app)\n';
const FORMS = [
  [`app     7 12.000001:        500 cycles:uppp: ${STACK}`, 'app', 500],
  [
    `# captured on: x\n#\npool 1 [a] 7/8 [003] 12.000000001: 500 cycles: ${STACK}`,
    'pool 1 [a]',
    500,
  ],
  [`tmux: server     7 K     12.000001:        500 cpu/cycles/P: ${STACK}`, 'tmux: server', 500],
  [`app     7 2027-01-02 03:12:07.114000 12.000001:        500 cycles: ${STACK}`, 'app', 500],
  [`:-1    -1 [000] 12.000001: cycles: ${STACK}`, ':-1', 1],
  [`worker 1     7        500 cycles: ${STACK}`, 'worker 1', 500],
  [`app     7 \n${frame('leaf')}\n`, 'app', 1],
  [`app     7 [001] 12.000001: sched:sched_switch: prev_pid=7 ==> next_pid=0${STACK}`, 'app', 1],
  [`app     7 12.000001: cycles: \n${frame('leaf (/bin/app)')}  a.c:3\n\n`, 'app', 1],
  [`             cc1     7 12.000001:        500 cycles: ${LONE}  a.c:3\n`, 'cc1', 500],
  [`              dd     7 ${LONE}`, 'dd', 1],
  ['A B\t7 [007] 12.000001:\t\t500 cpu-cycles:u:\n        b3cea6c4\tleaf (/a.so)\n\n', 'A B', 500],
];

test('every form of header gives its thread and its weight', async () => {
  for (const [text, thread, weight] of FORMS) {
    const { self, stderr } = await read(text + text, '--filter', `thread == "${thread}"`);
    assert.deepEqual(self, { leaf: 2 * weight }, text);
    assert.doesNotMatch(stderr, /rejected/, text);
  }
});

test('a pipe, gzip, other line ends and long input give the same result', async () => {
  const text = Array.from({ length: 6000 }, (_, i) => clock(`${i + 1}.000000`, `f${i % 2}`)).join(
    '',
  );
  const expected = { f0: 750e6, f1: 750e6 };
  const { stdout } = await succeed(['stats', '--json', '-'], { input: text });
  assert.deepEqual(selvesIn(JSON.parse(stdout)), expected);
  for (const content of [
    gzipSync(text),
    `\ufeff${text.replaceAll('\n', '\r\n')}`,
    text.replaceAll('\n', '\r'),
    text.trimEnd(),
  ]) {
    assert.deepEqual(await selves(content), expected);
  }
});

test('samples keep their times and lengths, and leave the gaps empty', async (t) => {
  const text = clock('5.000000', 'a') + clock('5.000249', 'a') + clock('5.001000', 'b');
  const outputs = await convertFiles([scratchFile(text + clock('9.000000', 'b', 'new  7/7'))]);
  const [{ weights }] = (await readSpeedscope(outputs)).ofKind('samples');
  assert.deepEqual([weights.get('a').self, weights.get('main').total], [500, 1000]);
  await inPerfetto(t, outputs, ({ samples, query }) => {
    assert.deepEqual(
      samples().map(({ ts, pid, stack }) => `${ts} ${pid} ${stack}`),
      ['5000000000 7 main;a', '5000250000 7 main;a', '5001000000 7 main;b', '9000000000 7 main;b'],
    );
    assert.deepEqual(query('select name from process where pid = 7'), [{ name: 'new' }]);
  });
});

test('periods decide the shares, also in Perfetto', async (t) => {
  const cycles = (time, period, name) => sample(`app 7 ${time}: ${period} cycles:`, name);
  const text = cycles('5.000000', 1000, 'often') + cycles('5.000001', 1000, 'often');
  const input = scratchFile(text + cycles('8.000000', 18000, 'heavy'));
  assert.deepEqual(selvesIn(await statsOf(input)), { heavy: 18000, often: 2000 });
  const { profiles } = await importInSpeedscope((await convertFiles([input])).speedscope);
  assert.equal(profiles[0].getTotalNonIdleWeight(), 20000);
  await inPerfetto(t, await convertFiles([input]), ({ samples }) => {
    const heavy = samples().filter(({ stack }) => stack === 'heavy');
    assert.equal(heavy.length / samples().length, 0.9);
    assert.deepEqual(
      [heavy[0], heavy.at(-1)].map(({ ts }) => Number(ts) / 1e6).map(Math.round),
      [8000, 8000],
    );
  });
});

test('events are kept apart', async () => {
  const text = sample('app 7 1.000000: 3 page-faults:u:', 'touch') + clock('2.000000', 'spin');
  const { self, stderr } = await read(text);
  assert.deepEqual(self, { spin: 250_000 });
  assert.match(stderr, /cpu-clock:ppp are used.*page-faults:u \(1 sample\)/);
  for (const name of ['page-faults', 'page-faults:u']) {
    assert.deepEqual(await selves(text, '--sample-type', name), { touch: 3 });
  }
  const refusal = await traced(['stats', scratchFile(text), '--sample-type', 'cycles']);
  assert.equal(refusal.status, 1);
  assert.match(refusal.stderr, /it has page-faults:u .*cpu-clock:ppp/);

  const cores = ['core', 'atom'].map((kind) => sample(`app 7 1.0: 2 cpu_${kind}/cycles/P:`, 'f'));
  assert.deepEqual(await selves(cores.join('')), { f: 4 });
});

test('frames get their names and libraries', async () => {
  const frames = {
    '_ZN4shop4CartIlE5totalEi+0x67 (/a)': 'shop::Cart<long>::total /a',
    '_ZN1r4shop5total17h0123456789abcdefE (/a)': 'r::shop::total /a',
    '_RNvNtCs1234_1r4shop3sum (/a)': 'r::shop::sum /a',
    '_Znwm@plt+0x0 (/a)': 'operator new@plt /a',
    'f(void (*)(int)) const+0x1 (/b c.so (deleted))': 'f(void (*)(int)) const /b c.so (deleted)',
    'schedule+0x5c ([kernel.kallsyms])': 'schedule [kernel.kallsyms]',
    '[unknown] (/lib/libx.so)': '[libx.so] /lib/libx.so',
    '[unknown] (/lib/liby.so)': '[liby.so] /lib/liby.so',
    '[unknown] ([unknown])': '[unknown] ',
    'small+0x3 (inlined)': 'small /holder',
    'big+0x3 (/holder)': 'big /holder',
  };
  const lines = Object.keys(frames).map((text) => frame(text));
  const { stats } = await read(`app 7 1.0: 1 cycles:\n${lines.join('')}\n`);
  assert.deepEqual(
    stats.functions.map(({ name, file }) => `${name} ${file ?? ''}`).sort(),
    Object.values(frames).sort(),
  );
});

test('idle CPUs and lost samples are counted, and interrupts are kept', async () => {
  const { stats, self, stderr } = await read(
    clock('1.000000', 'pv_native_safe_halt', 'swapper  0/0') +
      clock('2.000000', 'net_rx_action', 'swapper  0/0') +
      'app 7/7 [001] 3.000000: PERF_RECORD_LOST lost 12\n',
  );
  assert.deepEqual([self, stats.lost], [{ net_rx_action: 250_000 }, 12]);
  assert.match(stderr, /1 event .*idle CPU/);
});

test('a bad, huge, deep or cut sample costs no other', async () => {
  const deep = (count) => sample('app 7 2.0: 1 cpu-clock:ppp:', ...Array(count).fill('deep'));
  const { self, stderr } = await read(
    clock('1.000000', 'a') +
      `Warning: x\n${frame('orphan (/a)')}\n` +
      deep(80_000) +
      deep(3000) +
      clock('3.000000', 'b') +
      clock('4.000000', 'cut').slice(0, -8),
  );
  assert.deepEqual(self, { a: 250_000, b: 250_000, deep: 1 });
  for (const cause of [/:5: expected the first/, /:8: .*2 MiB/, /folded/, /last sample is cut/]) {
    assert.match(stderr, cause);
  }
});

test('logs and folded stacks are not taken for it', async () => {
  assert.deepEqual(await selves('a 7\nb c 8\n  add 9\n'), { a: 7, 'b c': 8, '  add': 9 });
  const log = 'app 7 [1] 12.5: note: starting\n{"ph":"X","name":"a","ts":1,"dur":2}\n';
  assert.equal((await read(log)).stats.slices, 1);
});
