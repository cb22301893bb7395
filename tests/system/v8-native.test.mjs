// Names for native code, from the binaries of this host.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { convertFiles } from './support/cli.mjs';
import { startDaemon } from './support/daemon.mjs';
import { logTo, NODES, recordTypeScript, Service } from './support/node.mjs';
import { scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { count, unnamedShares } from './support/samples.mjs';
import { code, HEADER, tick, ticksIn } from './support/v8-log.mjs';

const newLog = () => path.join(scratchDir(), 'v8.log');

/** Builds a library of one function, `demo::NAME(int)`, and returns that function's offset. */
function buildLibrary(library, name) {
  const symbol = `_ZN4demo${name.length}${name}Ei`;
  const input = `int ${symbol}(int n) { return n + 1; }`;
  execFileSync('gcc', ['-shared', '-fPIC', '-xc', '-', '-o', library], { input });
  const listing = execFileSync('nm', [library], { encoding: 'utf8' });
  return parseInt(new RegExp(`^(\\w+) T ${symbol}$`, 'm').exec(listing)[1], 16);
}

/** The log of a real process that had the library loaded, with one tick, which is in it. */
function logOfLibrary(build = (library) => buildLibrary(library, 'work')) {
  const [log, library] = [newLog(), path.join(scratchDir(), 'libdemo.so')];
  const offset = build(library);
  const env = { ...process.env, LD_PRELOAD: library };
  execFileSync(process.execPath, ['--prof', ...logTo(log), '-e', '0'], { env });

  const head = fs.readFileSync(log, 'utf8').match(/^(v8-version|shared-library),.*\n/gm);
  const start = Number(head.find((line) => line.includes(library)).split(',')[2]);
  fs.writeFileSync(log, head.join('') + tick(100, [start + offset + 1]));
  return { log, library };
}

const assertLeaf = (t, outputs, pattern) =>
  inPerfetto(t, outputs, ({ samples }) => assert.match(samples()[0].leaf, pattern));

test('a symbol is demangled, in a converted and in a tailed log', async (t) => {
  const { log } = logOfLibrary();
  await assertLeaf(t, await convertFiles([log]), /^demo::work\b/);
  const daemon = await startDaemon(t, { tail: [log] });
  await assertLeaf(t, await daemon.stopWithOneSegment(), /^demo::work\b/);
});

test('a path that arrives on a socket gives no symbols', async (t) => {
  const daemon = await startDaemon(t);
  await daemon.send(fs.readFileSync(logOfLibrary().log));
  await assertLeaf(t, await daemon.stopWithOneSegment(), /^\[libdemo\.so\]$/);
});

test('a binary that has changed since gives no name, not a wrong one', async (t) => {
  const { log, library } = logOfLibrary();
  buildLibrary(library, 'rest');
  await assertLeaf(t, await convertFiles([log]), /^\[libdemo\.so\]$/);
});

for (const { file, version } of NODES) {
  test(`V8's own functions have their names on Node ${version}`, async (t) => {
    const log = newLog();
    const service = new Service(file, logTo(log));
    await service.perform('native');
    await service.exit();
    await inPerfetto(t, await convertFiles([log]), ({ samples }) => {
      const parsing = samples().filter(({ frames }) => frames.includes('inNativeCode'));
      assert.ok(parsing.some(({ leaf }) => leaf.includes('v8::internal::JsonParser')));
      assert.equal(
        count(parsing, ({ leaf }) => leaf.startsWith('_Z')),
        0,
      );
    });
  });
}

test("under 1% of the TypeScript compiler's ticks are without a name", async (t) => {
  const log = newLog();
  recordTypeScript(log, '_tsserver.js');
  await inPerfetto(t, await convertFiles([log, '--strict']), ({ query }) => {
    const shares = unnamedShares(query);
    t.diagnostic(JSON.stringify(shares));
    assert.equal(shares.ticks, ticksIn(log));
    assert.ok(shares.unknown < 1, `${shares.unknown}% unknown`);
  });
});

test("a symbol's version is no part of its name", async (t) => {
  const script = path.join(scratchDir(), 'versions');
  fs.writeFileSync(script, 'DEMO_1.0 { global: *; };');
  const input = '__asm__(".symver f,_ZN4demo4copyEi@@DEMO_1.0,remove"); int f(int n) { return n; }';
  const { log } = logOfLibrary((library) => {
    const flags = ['-shared', '-fPIC', '-xc', '-', '-o', library, `-Wl,--version-script=${script}`];
    execFileSync('gcc', flags, { input });
    const listing = execFileSync('nm', [library], { encoding: 'utf8' });
    return parseInt(/^(\w+) T \w+@@/m.exec(listing)[1], 16);
  });
  await assertLeaf(t, await convertFiles([log]), /^demo::copy$/);
});

test('a tailed log has the names of more functions than are looked up at once', async (t) => {
  const names = Array.from({ length: 100 }, (_, i) => `f${i}`);
  let offsets;
  const { log } = logOfLibrary((library) => {
    const input = names.map((name) => `int ${name}(int n) { return n + 1; }`).join('\n');
    execFileSync('gcc', ['-shared', '-fPIC', '-xc', '-', '-o', library], { input });
    const listing = execFileSync('nm', [library], { encoding: 'utf8' });
    offsets = names.map((name) => parseInt(RegExp(`^\\w+(?= T ${name}$)`, 'm').exec(listing), 16));
    return offsets[0];
  });
  const start = Number(/^tick,(\w+)/m.exec(fs.readFileSync(log, 'utf8'))[1]) - offsets[0];
  const twice = offsets.flatMap((offset) => [start + offset, start + offset + 1]);
  fs.appendFileSync(log, twice.map((pc, i) => tick(101 + i, [pc])).join(''));

  const daemon = await startDaemon(t, { tail: [log] });
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ samples }) =>
    assert.deepEqual(
      samples().map(({ leaf }) => leaf),
      ['f0', ...names.flatMap((name) => [name, name])],
    ),
  );
});

test('ticks that end with the same callers each have their own stack', async (t) => {
  const at = (n) => 0x7f0000001010 + 0x100 * n;
  const define = (name, n) => code(name, at(n) - 0x10);
  const stacks = ['abcd', 'bbcd', 'aabcd', 'acd', 'abca', 'dabca'];
  const ticks = (from) =>
    stacks
      .map((stack, i) =>
        tick(
          from + 1000 * i,
          [...stack].map((name) => at('abcd'.indexOf(name))),
        ),
      )
      .join('');
  const log = newLog();
  const same = tick(9000, [3, 0, 1, 2, 0].map(at));
  fs.writeFileSync(
    log,
    HEADER + [...'abcd'].map(define).join('') + ticks(1000) + define('e', 2) + same,
  );
  await inPerfetto(t, await convertFiles([log]), ({ samples }) =>
    assert.deepEqual(
      samples().map(({ frames }) => [...frames].reverse().join('')),
      [...stacks, 'dabea'],
    ),
  );
});
