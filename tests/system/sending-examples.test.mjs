// The examples of docs/sending.md work as printed.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { named, names } from './support/assertions.mjs';
import { CLIENT } from './support/client.mjs';
import { newUnixAddress, startDaemon } from './support/daemon.mjs';
import { ROOT, scratchDir, scratchFile, TRACED } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { AS_PID_1, noNamespaces } from './support/pid-namespace.mjs';
import { run } from './support/process.mjs';

const PAGE = fs.readFileSync(path.join(ROOT, 'docs/sending.md'), 'utf8');
const FLOOD = 50_000;

/** The first block of code under a heading. */
const example = (heading) =>
  RegExp(`\n## ${heading}\n.*?\`\`\`\\w+\n(.*?)\`\`\``, 's').exec(PAGE)[1];
const lacking = (command) => spawnSync(command, ['--help']).error !== undefined && `no ${command}`;
const pathOf = (address) => address.slice('unix:'.length);

async function succeed([command, ...args], socket, env) {
  const result = await run(command, args, { env: { TRACED_SOCKET: socket, ...env } });
  assert.deepEqual([result.status, result.stderr], [0, '']);
  return result.stdout.toString();
}

function nodeExample() {
  const file = scratchFile(example('Node'), 'example.mjs');
  const modules = path.join(path.dirname(file), 'node_modules');
  fs.mkdirSync(modules);
  fs.symlinkSync(CLIENT, path.join(modules, 'traced-client'));
  return [process.execPath, file];
}

async function compile(source) {
  const program = path.join(scratchDir(), 'example');
  await succeed(['cc', '-Wall', '-Wextra', scratchFile(source, 'example.c'), '-o', program]);
  return [program];
}

test('Node', async (t) => {
  const daemon = await startDaemon(t);
  await succeed(nodeExample(), daemon.address);
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) =>
    assert.deepEqual(
      slices.map(({ name, track }) => `${track}: ${name}`),
      ['01 checkout: checkout', '03 · charge: charge', '01 checkout: paid'],
    ),
  );
});

test('shell', { skip: lacking('socat') }, async (t) => {
  const daemon = await startDaemon(t);
  const bin = scratchDir();
  fs.symlinkSync(TRACED, path.join(bin, 'traced'));
  const env = { PATH: `${bin}:${process.env.PATH}` };
  await succeed(['sh', '-ec', example('Shell')], pathOf(daemon.address), env);
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
    assert.ok(named(slices, 'backup').dur >= 10_000_000n);
    assert.deepEqual(named(slices, 'deploy').args, { version: '1.4' });
  });
});

/** `build` adds to an example a flood of events, and prints how many of them were sent. */
const NEVER_BLOCKING = {
  Python: {
    skip: lacking('python3'),
    slice: { name: 'resize', args: { width: 640n } },
    build: (source) => [
      'python3',
      scratchFile(`${source}print(sum(trace(name="flood") for _ in range(${FLOOD})))`),
    ],
  },
  C: {
    skip: lacking('cc'),
    slice: { name: 'compress', args: { level: 9n } },
    build: (source) =>
      compile(String.raw`${source.replace(/}\n$/, '')}
        int sent = 0;
        for (int i = 0; i < ${FLOOD}; i++) sent += trace("{\"name\":\"flood\"}\n");
        printf("%d\n", sent);
      }`),
  },
};

for (const [language, { skip, slice, build }] of Object.entries(NEVER_BLOCKING)) {
  test(`${language}, which waits for no absent or frozen daemon`, { skip }, async (t) => {
    const command = await build(example(language));
    assert.equal(await succeed(command, pathOf(newUnixAddress())), '0\n');

    const daemon = await startDaemon(t);
    daemon.process.kill('SIGSTOP');
    const sent = Number(await succeed(command, pathOf(daemon.address)));
    assert.ok(sent > 0 && sent < FLOOD, `${sent} sent`);
    daemon.process.kill('SIGCONT');

    await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices, lost }) => {
      const { args, dur } = named(slices, slice.name);
      assert.deepEqual([args, dur > 0n], [slice.args, true]);
      assert.deepEqual([slices.length, lost], [1 + sent, 0]);
    });
  });
}

test("containers that mount the socket's directory", { skip: noNamespaces }, async (t) => {
  const daemon = await startDaemon(t);
  const { dir, base } = path.parse(pathOf(daemon.address));
  const inside = scratchDir();
  const mount = ['sh', '-c', 'mount --bind "$1" "$2" && shift 2 && exec "$@"', '-', dir, inside];
  for (let i = 0; i < 2; i++) {
    await succeed([...AS_PID_1, ...mount, ...nodeExample()], path.join(inside, base));
  }
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
    const roots = slices.filter(({ depth }) => depth === 0);
    assert.deepEqual(names(roots), ['checkout', 'checkout']);
    assert.notEqual(roots[0].pid, roots[1].pid);
  });
});
