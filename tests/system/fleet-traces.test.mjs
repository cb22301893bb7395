// Traces across eight hosts with different rules, through three brokers to two collectors.

import assert from 'node:assert/strict';
import test from 'node:test';
import { keepTracesThroughKills } from './support/fleet-traces.mjs';
import { seeds } from './support/random.mjs';
import { KEPT_STREAM } from './support/trace-fleet.mjs';
import { NEEDS_PERFETTO } from './support/trace-processor.mjs';

test('through kills, a trace that one host wants is whole and once', NEEDS_PERFETTO, async (t) => {
  const [seed] = seeds(1);
  t.diagnostic(`seed ${seed}`);
  const { faults, counts, hiddenRepeats } = await keepTracesThroughKills(t, {
    seed,
    rounds: [[['host', 'host', 'host'], ['collector'], [KEPT_STREAM]]],
    tracesPerSecond: 30,
  });
  assert.deepEqual(faults, { lost: [], repeated: [], unwanted: [] });
  assert.equal(hiddenRepeats, 0);
  assert.ok(counts.wanted >= 5 && counts.wanted < counts.traces, JSON.stringify(counts));
});
