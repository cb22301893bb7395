// Where `traced convert` reads and writes, and what it leaves behind when it fails.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { gunzipSync, gzipSync } from 'node:zlib';
import { assertEachOnce, assertOutline, named } from './support/assertions.mjs';
import { convert, convertFiles, outputsAt, traced, tryConvert } from './support/cli.mjs';
import { ndjson, numbered, X } from './support/events.mjs';
import { scratchDir, scratchFile, TRACED } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Child, run, until } from './support/process.mjs';

const TRACE = ndjson([X('child', 20, 5), X('parent', 10, 30)]);
const OUTLINE = ['parent 10 30', '>child 20 5'];

/** Outputs made of what `produce(format, suffix)` resolves to. */
async function outputsFrom(produce) {
  const outputs = {};
  for (const [format, suffix] of Object.entries(outputsAt(''))) {
    outputs[format] = scratchFile(await produce(format, suffix), `out${suffix}`);
  }
  return outputs;
}

function assertFailedCleanly({ status, stderr, dir }, mention) {
  assert.equal(status, 1, stderr);
  assert.ok(stderr.includes(mention), `${mention} is in:\n${stderr}`);
  assert.deepEqual(fs.readdirSync(dir), []);
}

test('one pass writes each output and nothing else', async (t) => {
  const result = await convert(TRACE);
  assert.deepEqual(fs.readdirSync(result.dir).sort(), ['out.pftrace', 'out.speedscope.json']);
  assert.deepEqual([result.stdout.toString(), result.stderr], ['', '']);
  await assertOutline(t, result, OUTLINE);
});

for (const [form, input] of Object.entries({
  'plain text': TRACE,
  gzip: gzipSync(TRACE),
  'gzip of two members': Buffer.concat([gzipSync(TRACE.slice(0, 70)), gzipSync(TRACE.slice(70))]),
})) {
  test(`${form} is read from a file of any name`, async (t) => {
    await assertOutline(t, await convert(input), OUTLINE);
  });

  test(`${form} is read from standard input`, async (t) => {
    await assertOutline(t, await convertFiles(['-'], { input }), OUTLINE);
  });
}

test('standard output carries the format given by --to', async (t) => {
  const outputs = await outputsFrom(async (format) => {
    const result = await traced(['convert', '-', '-o', '-', '--to', format], { input: TRACE });
    assert.equal(result.status, 0, result.stderr);
    return result.stdout;
  });
  await assertOutline(t, outputs, OUTLINE);
});

test('a further .gz compresses an output', async (t) => {
  const outputs = await outputsFrom(async (_, suffix) => {
    const file = path.join(scratchDir(), `out${suffix}.gz`);
    const result = await traced(['convert', scratchFile(TRACE), '-o', file]);
    assert.equal(result.status, 0, result.stderr);
    return gunzipSync(fs.readFileSync(file));
  });
  await assertOutline(t, outputs, OUTLINE);
});

test('several inputs merge on one timeline, each with its own processes', async (t) => {
  const outputs = await convert([X('first', 0, 20)], gzipSync(ndjson([X('second', 5, 10)])));
  await assertOutline(t, outputs, ['first 0 20', 'second 5 10']);
  await inPerfetto(t, outputs, ({ slices }) => {
    assert.notEqual(named(slices, 'first').pid, named(slices, 'second').pid);
  });
});

test('a terminal is shown progress while the input lasts', async () => {
  // script(1) gives the command a terminal. The input goes on until the progress has been seen.
  const feed = `while [ ! -e seen ]; do cat '${scratchFile(TRACE.repeat(5000))}'; sleep 0.05; done`;
  const cwd = scratchDir();
  const command = `${feed} | "$TRACED" convert - -o out.pftrace`;
  const child = new Child('script', ['-qec', command, '/dev/null'], {
    cwd,
    env: { TRACED, SHELL: '/bin/sh' },
  });
  let screen = '';
  child.process.stdout.on('data', (text) => (screen += text));
  await until(
    () => /reading: \d/.test(screen),
    () => `progress in: ${screen}`,
  ).finally(() => fs.writeFileSync(path.join(cwd, 'seen'), ''));
  assert.equal((await child.ended).status, 0, screen);
});

test('an input that cannot be read fails the whole conversion', async () => {
  const absent = path.join(scratchDir(), 'absent.json');
  for (const input of [absent, scratchDir()]) {
    assertFailedCleanly(await tryConvert([scratchFile(TRACE), input]), input);
  }
});

for (const [kind, content] of Object.entries({
  prose: 'Dear diary,\nnothing happened.\n',
  binary: Buffer.from(Array.from({ length: 4096 }, (_, i) => (i * 37) % 256)),
  'other JSON': '{"name":"left-pad","version":"1.0.0"}\n',
})) {
  test(`${kind} in place of a trace fails and writes nothing`, async () => {
    const input = scratchFile(content);
    assertFailedCleanly(await tryConvert([input]), input);
  });
}

test('a cut gzip input is reported, and fails --strict', async () => {
  const whole = gzipSync(ndjson(numbered('n', 100)));
  const input = scratchFile(whole.subarray(0, whole.length - 8));
  assertFailedCleanly(await tryConvert([input, '--strict']), input);
});

test('--strict fails on a rejected line, and only then', async (t) => {
  const input = scratchFile(`${TRACE}{"ph":\n`);
  assertFailedCleanly(await tryConvert([input, '--strict']), `${input}:3:`);
  await assertOutline(t, await convertFiles([scratchFile(TRACE), '--strict']), OUTLINE);
});

test('an input is never overwritten, under any of its names', async () => {
  const input = scratchFile(TRACE, 'trace.speedscope.json');
  const link = path.join(scratchDir(), 'link');
  fs.symlinkSync(path.dirname(input), link);

  for (const output of [input, path.join(link, path.basename(input))]) {
    const { status, stderr } = await traced(['convert', input, '-o', output]);
    assert.notEqual(status, 0);
    assert.match(stderr, /input/);
    assert.equal(fs.readFileSync(input, 'utf8'), TRACE);
  }
});

test('an output in a missing directory fails and names it', async () => {
  const output = path.join(scratchDir(), 'absent/out.pftrace');
  assertFailedCleanly(await tryConvert([scratchFile(TRACE), '-o', output]), output);
});

test('a failed write keeps the old output, and a good one replaces it', async (t) => {
  const events = numbered('n', 5000);
  const outputs = await convert(TRACE);
  const args = ['convert', scratchFile(ndjson(events))];
  args.push('-o', outputs.perfetto, '-o', outputs.speedscope);

  const withTinyFiles = ['-c', 'trap "" XFSZ; ulimit -f 8; exec "$@"', 'sh', TRACED];
  const failed = await run('sh', [...withTinyFiles, ...args]);
  assert.equal(failed.status, 1, failed.stderr);
  assert.match(failed.stderr, /too large/i);
  assert.equal(fs.readdirSync(outputs.dir).length, 2);
  await assertOutline(t, outputs, OUTLINE);

  assert.equal((await traced(args)).status, 0);
  await assertEachOnce(t, [outputs], events);
});
