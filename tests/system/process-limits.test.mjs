// More sources than status has rows for, and fewer threads than the daemon needs.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { completed, flushed, startObserved } from './support/observed.mjs';
import { scratchDir, TRACED } from './support/paths.mjs';
import { run } from './support/process.mjs';
import { send } from './support/sender.mjs';
import { assertSequences, eventLines } from './support/sequences.mjs';

test('rules see the real source of the 1,006th, though status has no row for it', async (t) => {
  const listen = ['tcp:127.0.0.1:0'];
  const rules = [{ drop: "source == '127.9.9.9'" }];
  const daemon = await startObserved(t, completed({ listen, rules }));
  const from = (localAddress, name, n) =>
    send(daemon.address, eventLines(name, n, n + 1), { localAddress });
  for (let n = 0; n < 1005; n += 67) {
    const some = Array.from({ length: 67 }, (_, i) => n + i);
    await Promise.all(some.map((k) => from(`127.1.${k >> 7}.${1 + (k & 127)}`, 'other', k)));
  }
  await from('127.9.9.9', 'noisy', 0);
  const { sources } = await flushed(daemon);
  const rest = sources.find(({ name }) => name === '(other sources)');
  assert.deepEqual([sources.length, rest.filtered, rest.pending], [1001, 1, 0]);
  await assertSequences(t, await daemon.stop(), { other: 1005 });
});

const needsRoot = { skip: process.getuid() !== 0 && 'needs root' };

test('too few threads give an error that names the limit', needsRoot, async () => {
  const dir = fs.mkdtempSync('/tmp/traced-threads-');
  try {
    fs.chmodSync(dir, 0o777);
    fs.copyFileSync(TRACED, path.join(dir, 'traced'));
    const user = ['--reuid=54321', '--regid=54321', '--clear-groups'];
    const daemon = [
      `${dir}/traced`,
      'run',
      '--out',
      `${dir}/out`,
      '--listen',
      `unix:${dir}/s`,
      '--control',
      `${dir}/c`,
    ];
    const { status, stderr } = await run('setpriv', [...user, 'prlimit', '--nproc=3', ...daemon], {
      cwd: scratchDir(),
    });
    assert.equal(status, 1, stderr);
    assert.match(stderr, /cannot start .*thread.*ulimit -u/);
  } finally {
    fs.rmSync(dir, { recursive: true });
  }
});
