// A batch is small because its strings are shared. It must not grow past a collector's memory.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertWithinBound } from './support/assertions.mjs';
import { onWallClock, X } from './support/events.mjs';
import { startFleet } from './support/fleet.mjs';
import { forwardAll, untilDrained } from './support/nats.mjs';

/** `count` slices, each of which repeats the 1,000-byte string that `idOf` gives it. */
const repeating = (count, repeats, idOf) =>
  onWallClock(
    Array.from({ length: count }, (_, i) =>
      X('a', 2 * i, 1, { args: { list: Array(repeats).fill(String(idOf(i)).padStart(1000)) } }),
    ),
  );

test('a collector that can share no more strings stays within its bound', async (t) => {
  const outputs = [{ dir: 'out', formats: ['perfetto'] }];
  const { server, host, collector } = await startFleet(t, { collector: { outputs } });
  for (const events of [repeating(1200, 6, (i) => i), repeating(600, 100, () => 'new')]) {
    await host.send(events);
    await forwardAll(host);
  }
  await untilDrained(server);
  await collector.flush();
  assert.equal((await collector.report()).events.written, 1800);
  assertWithinBound(collector.peakMiB());
});
