// Keeps all of the daemon's threads busy at once, in a build with ThreadSanitizer.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { fileURLToPath } from 'node:url';

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const executable = process.env.TRACED_TSAN || beside('../../build/tsan/traced');
const skip = !fs.existsSync(executable) && process.env.CI !== 'true' && `no ${executable}`;

// The support modules read TRACED as they load.
process.env.TRACED = executable;
process.env.TSAN_OPTIONS = `suppressions='${beside('support/tsan.supp')}'`;
const { accountOf } = await import('./support/configured.mjs');
const { startControlled } = await import('./support/controlled.mjs');
const { numbered, X } = await import('./support/events.mjs');
const { scratchDir } = await import('./support/paths.mjs');
const { numberedLog } = await import('./support/v8-log.mjs');

const ROUNDS = 8;
const SENDS_A_TREE = 4;
const SLICES_A_SEND = 250;
const TICKS_A_ROUND = 50;
const outputs = (round) => [
  { dir: 'all', keep: '200kB', rules: [{ rename: '^n', to: `round ${round} ` }] },
  { dir: 'trees', compress: true, rules: [{ keep_tree: "name ~ '^outer'" }] },
];

test('rotations, flushes, reloads and status calls under load do not race', { skip }, async (t) => {
  assert.ok(fs.readFileSync(executable).includes('__tsan_init'), 'it has the sanitizer');
  const log = numberedLog('f', ROUNDS * TICKS_A_ROUND);
  const logFile = path.join(scratchDir(), 'v8.log');
  fs.writeFileSync(logFile, log.head);
  const daemon = await startControlled(t, {
    tail: [logFile],
    rules: [{ redact: [{ pattern: 'sk_\\w+' }] }, { drop: "name ~ '^noise'" }],
    outputs: outputs(0),
    rotate: { every: '100ms' },
  });

  // The root comes last, so that rules look back into segments that are already finished.
  const sendTree = async (tid) => {
    for (let i = 0; i < SENDS_A_TREE; i++) {
      await daemon.send(numbered('n', SLICES_A_SEND, { tid, args: { note: 'sk_1' } }));
    }
    await daemon.send([X('outer', 0, 2 * SLICES_A_SEND, { tid })]);
  };
  for (let round = 0; round < ROUNDS; round++) {
    fs.appendFileSync(logFile, log.ticks(round * TICKS_A_ROUND, (round + 1) * TICKS_A_ROUND));
    const reload = daemon.reloadWith({ outputs: outputs(round) });
    const trees = [sendTree(2 * round), sendTree(2 * round + 1)];
    await Promise.all([reload, daemon.flush(), daemon.report(), ...trees]);
  }

  const total = ROUNDS * (TICKS_A_ROUND + 2 * (SENDS_A_TREE * SLICES_A_SEND + 1));
  await daemon.untilReceived(total);
  await daemon.stop();
  assert.doesNotMatch(daemon.stderr, /ThreadSanitizer/);
  assert.deepEqual(accountOf(daemon), { written: total, filtered: 0, rejected: 0 });
});
