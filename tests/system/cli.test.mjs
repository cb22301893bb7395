// Help, version and wrong usage.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { traced } from './support/cli.mjs';
import { ndjson, X } from './support/events.mjs';
import { asUser, NEEDS_OTHER_USER, publicDir } from './support/other-user.mjs';
import { scratchDir, scratchFile, TRACED } from './support/paths.mjs';
import { run } from './support/process.mjs';

async function printed(...args) {
  const { status, stdout, stderr } = await traced(args);
  assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  return stdout.toString();
}

test('--version prints the name and version', async () => {
  assert.match(await printed('--version'), /^traced \d+\.\d+\.\d+\S*\n$/);
});

test('--help lists the commands', async () => {
  const help = await printed('--help');
  assert.match(help, /\brun\b/);
  assert.match(help, /\bconvert\b/);
});

for (const [command, flags] of Object.entries({
  run: ['--listen', '--tail', '--out', '--format', '--rotate'],
  convert: ['-o', '--to', '--strict'],
  send: ['--to'],
})) {
  test(`${command} --help names its flags and gives an example`, async () => {
    const help = await printed(command, '--help');
    for (const flag of flags) assert.ok(help.includes(flag), `${flag} is in:\n${help}`);
    assert.match(help, new RegExp(`example.*traced ${command}`, 'is'));
  });
}

const input = scratchFile(ndjson([X('a', 0, 1)]));

for (const [fault, args, mention] of [
  ['no command', [], 'convert'],
  ['an unknown command', ['frobnicate'], 'frobnicate'],
  ['an unknown flag', ['convert', input, '-o', 'a.pftrace', '--fast'], '--fast'],
  ['a misspelt command', ['snapshto'], 'did you mean "snapshot"?'],
  ['a misspelt flag', ['find', input, '--filtre=error'], '--filtre; did you mean "filter"?'],
  ['a value for a switch', ['find', input, '--json=1'], '--json takes no value'],
  ['a file after send', ['send', input], 'traced send < FILE'],
  ['a file after snapshot', ['snapshot', 'a.pftrace'], 'with -o'],
  ['a file after run', ['run', 'traced.json'], 'with -c'],
  ['a port for an address', ['run', '--listen', '4318'], 'otlp:HOST:PORT'],
  ['a long flag with one dash', ['stats', '-json', input], 'option -j'],
  ['one output twice', ['convert', input, '-o', 'a.pftrace', '-o', './a.pftrace'], 'twice'],
  ['convert with no output', ['convert', input], '-o'],
  ['convert with no input', ['convert', '-o', 'a.pftrace'], 'input'],
  ['an output of no known suffix', ['convert', input, '-o', 'a.xyz'], '.pftrace'],
  ['standard output with no format', ['convert', input, '-o', '-'], '--to'],
  ['an unknown format', ['run', '--format', 'perfetto,flame'], 'flame'],
  ['an address of no known kind', ['run', '--listen', 'udp:127.0.0.1:0'], 'udp:127.0.0.1:0'],
  ['a port out of range', ['run', '--listen', 'tcp:127.0.0.1:65536'], '65536'],
  ['a rotation that is no time or size', ['run', '--rotate', 'soon'], 'soon'],
  ['a flag without its value', ['run', '--out'], '--out'],
]) {
  test(`${fault} exits 2 and says what is wrong`, async () => {
    const env = { XDG_RUNTIME_DIR: scratchDir() };
    const { status, stdout, stderr } = await traced(args, { env });
    assert.equal(status, 2, stderr);
    assert.equal(stdout.length, 0);
    assert.ok(stderr.includes(mention), `${mention} is in:\n${stderr}`);
  });
}

test('a trace id in place of a file gets a hint', async () => {
  const { status, stderr } = await traced(['why', '4bf92f3577b34da6']);
  assert.equal(status, 1);
  assert.match(stderr, /write --trace 4bf92f3577b34da6\n/);
  assert.doesNotMatch((await traced(['why', 'missing.json'])).stderr, /--trace/);
});

test('a directory that is closed to the user gets a hint', NEEDS_OTHER_USER, async (t) => {
  const dir = publicDir(t);
  fs.copyFileSync(TRACED, path.join(dir, 'traced'));
  fs.mkdirSync(path.join(dir, 'closed'), 0o750);
  const [command, ...flags] = asUser(65534);
  const { status, stderr } = await run(command, [...flags, './traced', 'find', 'closed'], {
    cwd: dir,
  });
  assert.equal(status, 1);
  assert.match(stderr, /Permission denied\n.*use sudo, or join its group/);
});

test('stats says when a filter leaves nothing', async () => {
  const logOf = async (filter) => (await traced(['stats', input, '--filter', filter])).stderr;
  assert.match(await logOf("name == 'b'"), /no event is left after the filter/);
  assert.equal(await logOf("name == 'a'"), '');
});

test('every help text fits 80 columns, but for its usage line', async () => {
  const help = await printed('--help');
  const commands = Array.from(help.matchAll(/^ {2}([a-z]+) +[A-Z]/gm), (match) => match[1]);
  assert.ok(commands.includes('index'));
  const texts = await Promise.all(commands.map((command) => printed(command, '--help')));
  const lines = [help, ...texts].flatMap((text) => text.split('\n').slice(1));
  assert.deepEqual(
    lines.filter((line) => line.length > 80),
    [],
  );
});

test('a report that cannot be written is a failure', async () => {
  const { status, stderr } = await run('sh', ['-c', '"$0" stats "$1" >/dev/full', TRACED, input]);
  assert.equal(status, 1);
  assert.match(stderr, /cannot write to standard output/);
});
