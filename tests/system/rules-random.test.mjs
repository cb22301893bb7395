// Seeded property: random rules on random traces give what a plain evaluation gives.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertHolds, assertSameLines } from './support/assertions.mjs';
import { accountOf, convertWithRules, startConfigured } from './support/configured.mjs';
import { EPOCH_NS, onWallClock, processName, threadName } from './support/events.mjs';
import { Random, seeds } from './support/random.mjs';
import { eventsOf, randomItems, randomRules, THREADS } from './support/random-rules.mjs';
import { applyRules, written } from './support/rule-reference.mjs';
import { withSamples } from './support/sampled.mjs';

const METADATA = THREADS.flatMap(({ pid, tid, process, thread }) => [
  processName(process, { pid }),
  threadName(thread, { pid, tid }),
]);

async function throughDaemon(t, rules, input) {
  const daemon = await startConfigured(t, { rules });
  await daemon.send(input);
  return { ...(await daemon.stopWithOneSegment()), stderr: daemon.stderr };
}

/** Rules that leave a slice and drop something, so that the comparison says something. */
function tellingRules(random, items) {
  for (;;) {
    const rules = randomRules(random);
    const kept = applyRules(items, rules);
    if (kept.length < items.length && kept.some(({ dur }) => dur)) return { rules, kept };
  }
}

function assertPoints(trace, kept) {
  const us = (ts) => (ts - EPOCH_NS) / 1000n;
  const ofKind = (kind) => kept.filter((item) => item.kind === kind);
  assertSameLines(
    [
      ...trace.samples().map(({ tid, ts, stack }) => `sample ${tid} ${us(ts)} ${stack}`),
      ...trace.counters().map(({ pid, value }) => `counter ${pid} ${value}`),
      ...trace.slices.map(({ pid, process }) => `${pid} is ${process}`),
    ],
    [
      ...ofKind('sample').map(({ tid, ts, frames }) => `sample ${tid} ${ts} ${frames.join(';')}`),
      ...ofKind('counter').map(({ pid, ts }) => `counter ${pid} ${ts}`),
      ...[...ofKind('slice'), ...ofKind('instant')].map(
        ({ pid, process }) => `${pid} is ${process}`,
      ),
    ],
  );
}

for (const seed of seeds(40)) {
  const random = new Random(seed);
  const items = randomItems(random);
  const { rules, kept } = tellingRules(random, items);

  test(`${JSON.stringify(rules.map(written))} on a random trace (seed ${seed})`, async (t) => {
    const events = random.shuffled(onWallClock(items.flatMap(eventsOf)));
    const input = withSamples(random.shuffled([...METADATA, ...events]));
    const outputs = await (seed % 2
      ? convertWithRules(rules.map(written), input)
      : throughDaemon(t, rules.map(written), input));

    const keptEvents = onWallClock(kept.flatMap(eventsOf));
    await assertHolds(t, outputs, keptEvents, {
      alsoInPerfetto: (trace) => assertPoints(trace, kept),
    });
    assert.deepEqual(accountOf(outputs), {
      written: METADATA.length + keptEvents.length,
      filtered: events.length - keptEvents.length,
      rejected: 0,
    });
  });
}
