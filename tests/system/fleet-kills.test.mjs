// Three replicated brokers, eight hosts and two collectors, with each kind killed under load.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { killFleet } from './support/fleet-kills.mjs';
import { TRACED } from './support/paths.mjs';
import { seeds } from './support/random.mjs';
import { assertSequences } from './support/sequences.mjs';

const MEMORY_MIB = 64;
const isSanitized = /__[at]san_init/.test(fs.readFileSync(TRACED, 'latin1'));

test('no kill of a host, a collector, the leader or all brokers loses or repeats', async (t) => {
  const [seed] = seeds(1);
  t.diagnostic(`seed ${seed}`);
  const { segments, expected, peakMiB } = await killFleet(t, {
    seed,
    rounds: 1,
    eventsPerSend: 50,
  });
  await assertSequences(t, segments, expected);
  await t.test(
    'memory stays within the bound',
    { skip: isSanitized && 'needs a build without sanitizers' },
    () => {
      assert.ok(Math.max(peakMiB.host, peakMiB.collector) < MEMORY_MIB, JSON.stringify(peakMiB));
    },
  );
});
