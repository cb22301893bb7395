// The configuration file: how people write it, its mistakes, and what its keys do.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { names } from './support/assertions.mjs';
import { traced } from './support/cli.mjs';
import { configFile, convertWithFlags, startConfigured } from './support/configured.mjs';
import { ANY_TCP_PORT, newUnixAddress, startDaemon } from './support/daemon.mjs';
import { ndjson, numbered, X } from './support/events.mjs';
import { scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { connect, send } from './support/sender.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const namesIn = async (outputs) => names((await readSpeedscope(outputs)).slices);

const CLEAN = `{
  "rules": [{"drop": "name == 'café' or dur < 5us"}],
  "memory": "64MiB"
}
`;
const LINES = ndjson([X('café', 0, 10), X('thé', 10, 10), X('short', 20, 1)]);

const SAVED = {
  'as it is': (text) => text,
  'with a BOM': (text) => `\ufeff${text}`,
  'with CRLF': (text) => text.replaceAll('\n', '\r\n'),
  'as UTF-16': (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  'with blank lines': (text) => `\n${text.replaceAll('\n', '\n \t\n')}`,
  'with no last newline': (text) => text.trimEnd(),
  'with escaped accents': (text) => text.replaceAll('é', '\\u00e9'),
};
const TYPED = {
  'trailing commas': CLEAN.replace('}]', '},]').replace('MiB"', 'MiB",'),
  comments: `// Don't "panic": {\n${CLEAN.replace('[', '/* "memory": */ [')}// the end`,
  'a comment that ends with a lone CR': CLEAN.replace('[', '[// rules\r'),
  'a lone rule': CLEAN.replace(/[[\]]/g, ''),
  '64 MB': CLEAN.replace('64MiB', '64 MB'),
  '0.5gb': CLEAN.replace('64MiB', '0.5gb'),
  '5 µs': CLEAN.replace('5us', '5 µs'),
  OR: CLEAN.replace(' or ', ' OR '),
};

async function assertCleanResult(config, input) {
  assert.deepEqual(
    await namesIn(await convertWithFlags(['--strict', '-c', configFile(config)], input)),
    ['thé'],
  );
}

for (const [how, save] of Object.entries(SAVED)) {
  test(`a configuration and its input, saved ${how}`, () =>
    assertCleanResult(save(CLEAN), save(LINES)));
}
for (const [what, config] of Object.entries(TYPED)) {
  test(`a configuration with ${what}`, () => assertCleanResult(config, LINES));
}
test('NDJSON with a comma after each line', () =>
  assertCleanResult(CLEAN, LINES.replaceAll('\n', ',\n')));

/** @type {[string, object | string, RegExp][]} */
const MISTAKES = [
  ['a misspelt key', { ouputs: [] }, /"ouputs".*"outputs"/],
  ['a misspelt inner key', { outputs: [{ dir: 'a', compres: true }] }, /outputs\[0\].*"compress"/],
  ['a repeated key', '{"rules": [],\n"rules": []}', /:2:1: .*twice/],
  ['a missing comma', '{\n"memory": "64MiB"\n"state": "s"}', /:3:\d+: .*comma/],
  ['an unclosed brace', '{"rules": []', /not closed/],
  ['a brace too many', '{}\n}', /:2:1: .*too many/],
  ['an empty file', '', /empty/],
  ['a # comment', '{\n# note\n}', /:2:1: .*\/\//],
  ['a Markdown fence', '```json\n{}\n```', /:1:1: .*Markdown fence/],
  ['a colour code', '\x1b[1m{}', /:1:1: .*colour code/],
  ['a NUL in a comment', '// a\0\n{}', /:1:5: .*NUL/],
  ["an output's key at the top", '{"keep": "7d"}', /write "outputs": \[\{"keep"/],
  ['a rule at the top', '{"keep_trace": "error"}', /write "rules": \[\{"keep_trace"/],
  ['typographic quotes', '{“memory”: 1}', /:1:2: .*plain double quotes/],
  ['a single backslash', '{"rules": {"hide_frames": "\\d"}}', /:1:\d+: .*twice/],
  ['Latin-1', Buffer.from(CLEAN, 'latin1'), /UTF-8/],
  ['a size with no quotes', '{"memory": 64MB}', /:1:\d+: .*quotes/],
  ['a size that is too small', { memory: 64 }, /memory: .*out of range/],
  ['a duration with no unit', { rotate: { every: 60 } }, /rotate\.every: .*unit/],
  ['an ambiguous keep', { outputs: { dir: 'a', keep: '5m' } }, /keep: .*min or MB/],
  ['an unknown format', { outputs: { dir: 'a', formats: 'pftrace2' } }, /formats: .*perfetto/],
  ['an output with no dir', { outputs: [{}] }, /outputs\[0\]: "dir" is missing/],
  ['two outputs in one place', { outputs: [{ dir: 'a' }, { dir: './a/' }] }, /two outputs/],
  ['redact in an output', { outputs: { dir: 'a', rules: { redact: 'k' } } }, /top-level/],
  ['two rules in one', { rules: [{ keep: 'pid == 1', drop: 'pid == 2' }] }, /rules\[0\]: .*one of/],
  [
    'a bad expression',
    { rules: [{ drop: 'dur < 50' }] },
    /\[0\]\.drop: .*unit.*\n(.*)dur < 50\n\1 {6}\^/,
  ],
  ['a bad pattern', { rules: [{ hide_frames: '(a' }] }, /hide_frames: .*parenthesis/],
  ['a rename with no to', { rules: [{ rename: 'a' }] }, /"to"/],
  ['a group that is not there', { rules: [{ rename: 'a', to: '$1' }] }, /\.to: .*groups/],
  ['a share above all', { rules: [{ sample: 10 }] }, /sample: .*"10%"/],
  ['an open port with no allow', { listen: 'tcp:0.0.0.0:7447' }, /listen: .*"allow"/],
  ['a bad range', { listen: { address: ANY_TCP_PORT, allow: '10/8' } }, /allow: .*10\.0\.0\.0\/8/],
  ['an unknown clock', { tail: { path: 'a', clock: 'monotonous' } }, /clock: .*keep, monotonic/],
];

for (const [what, config, message] of MISTAKES) {
  test(`check names ${what}`, async () => {
    const file = configFile(config);
    const { status, stderr } = await traced(['check', file]);
    assert.equal(status, 1, stderr);
    assert.ok(stderr.includes(file), stderr);
    assert.match(stderr, message);
  });
}

test('check, and a run that is refused, create nothing', async () => {
  const cwd = scratchDir();
  const config = { listen: 'unix:events.sock', outputs: { dir: 'out' }, state: 'state' };
  assert.equal((await traced(['check', configFile(config)], { cwd })).status, 0);
  assert.equal((await traced(['run', '-c', configFile({ ...config, x: 1 })], { cwd })).status, 1);
  assert.deepEqual(fs.readdirSync(cwd), []);
});

test('flags override the file, and --filter comes after its rules', async (t) => {
  const unused = path.join(scratchDir(), 'unused');
  const rules = [{ rename: '^n', to: 'm' }];
  const config = configFile({ listen: `unix:${unused}.sock`, outputs: { dir: unused }, rules });
  const daemon = await startDaemon(t, { args: ['-c', config, '--filter', "name != 'm0'"] });
  await daemon.send(numbered('n', 2));
  assert.deepEqual(fs.readdirSync(path.dirname(unused)), []);
  assert.deepEqual(await namesIn(await daemon.stopWithOneSegment()), ['m1']);
});

for (const [how, start] of Object.entries({
  '"allow"': (t, allow) => startConfigured(t, { listen: [{ address: ANY_TCP_PORT, allow }] }),
  '--allow': (t, allow) => startDaemon(t, { listen: [ANY_TCP_PORT], args: ['--allow', allow] }),
})) {
  test(`${how} lets in its range and no other address`, async (t) => {
    const daemon = await start(t, '127.0.0.2/31');
    for (const localAddress of ['127.0.0.1', '127.0.0.2', '127.0.0.3', '127.0.0.4']) {
      const connection = await connect(daemon.address, { localAddress });
      connection.socket.end(ndjson([X(localAddress, 0, 1)]));
      await connection.closed;
    }
    assert.deepEqual((await namesIn(await daemon.stopWithOneSegment())).sort(), [
      '127.0.0.2',
      '127.0.0.3',
    ]);
    assert.match(daemon.stderr, /refused .*127\.0\.0\.1.*allow/);
  });
}

test("a source's clock decides whether its times are shifted", async (t) => {
  const listen = ['keep', 'monotonic'].map((clock) => ({ address: newUnixAddress(), clock }));
  const ts = Number(process.hrtime.bigint() / 1000n);
  const daemon = await startConfigured(t, { listen });
  await send(listen[0].address, [X('kept', ts, 1)]);
  // An hour ahead, this would not be taken for the monotonic clock.
  await send(listen[1].address, [X('shifted', ts + 3600e6, 1, { pid: 2 })]);
  await inPerfetto(t, await daemon.stop(), ({ slices: [kept, shifted] }) => {
    assert.equal(kept.ts, BigInt(ts) * 1000n);
    assert.ok(Math.abs(Number(shifted.ts) / 1e9 - 3600 - Date.now() / 1000) < 600, `${shifted.ts}`);
  });
});

test('rotate and limits take effect', async (t) => {
  const limits = { event_size: '1 KiB', connections: 1 };
  const daemon = await startConfigured(t, { rotate: { every: '50 ms' }, limits });
  const first = await connect(daemon.address);
  await first.write([X('x'.repeat(2000), 0, 1), X('small', 2, 1)]);
  await daemon.until(() => daemon.stderr.includes('wrote'), 'a rotation');
  assert.equal(await (await connect(daemon.address)).closed, '');
  assert.deepEqual(await first.finish(), { received: 2, rejected: 1 });
});
