// Whatever is sent, memory stays within its bound less what is set aside, and what that costs is
// counted.

import assert from 'node:assert/strict';
import test from 'node:test';
import { boundedTo, grow, GROWTH_CASES, usableMiB } from './support/growth.mjs';
import { completed, reasonsOf, startObserved } from './support/observed.mjs';
import { inPerfetto } from './support/perfetto.mjs';

// The smallest bound has the lowest caps, so that little input passes them.
const SIZE = { memoryMiB: 32, bytes: 3 << 20, connections: 2000 };

const closesEarly = (status) => assert.ok(status.spool.segment > 2, 'segments close early');
const counts = (reason) => (status) => assert.ok(reasonsOf(status)[reason] > 0, reason);
const costsNothing = (status) => assert.deepEqual(reasonsOf(status), {});

/** What shows that a case has passed its cap. Any other must cost nothing. */
const DEGRADATIONS = {
  names: closesEarly,
  categories: closesEarly,
  'arg keys': closesEarly,
  threads: closesEarly,
  'named threads': closesEarly,
  processes: closesEarly,
  counters: closesEarly,
  'begins that never end': counts('begin_given_up'),
  'begins on endless threads': counts('begin_given_up'),
  'async begins that never end': counts('begin_given_up'),
  'a growing code map': counts('code_forgotten'),
  'huge names': counts('name_shortened'),
  'huge args: distinct keys': counts('name_shortened'),
  'a thousand half-sent lines': counts('no_memory'),
  'all at once': counts('name_shortened'),
};

for (const name of Object.keys(GROWTH_CASES)) {
  // With less, no event is large enough to pass the cap on new keys.
  const memoryMiB = name === 'huge args: distinct keys' ? 64 : SIZE.memoryMiB;
  test(`${name}: within ${memoryMiB} MiB`, async (t) => {
    const daemon = await startObserved(t, completed(boundedTo(memoryMiB)));
    const status = await grow(daemon, name, { ...SIZE, memoryMiB });
    const peakMiB = daemon.peakMiB();
    const segments = await daemon.stop();

    // A file from the end has all that was carried on and given up behind it.
    await inPerfetto(t, segments.at(-1), ({ query }) => {
      const tables = ['slice', 'counter', 'perf_sample'];
      const rows = tables.map((table) => query(`select count(*) n from ${table}`)[0].n);
      assert.ok(rows.some((n) => n > 0n));
    });
    (DEGRADATIONS[name] ?? costsNothing)(status);
    assert.ok(peakMiB <= usableMiB(status), `peak of ${peakMiB} MiB`);
  });
}
