// The recent past is what arrived recently, whatever the wall clock has done meanwhile.

import assert from 'node:assert/strict';
import path from 'node:path';
import test, { describe } from 'node:test';
import { segmentsIn } from './support/configured.mjs';
import { snapshot } from './support/controlled.mjs';
import { completed, flushed, startObserved } from './support/observed.mjs';
import { scratchDir } from './support/paths.mjs';
import { assertSequences, sendSequence } from './support/sequences.mjs';
import { steppedClock } from './support/stepped-clock.mjs';

describe('steps of the wall clock', { concurrency: true }, () => {
  for (const seconds of [-3600, 3600]) {
    test(`a snapshot of the last minute spans a step of ${seconds} s`, async (t) => {
      const clock = steppedClock();
      const daemon = await startObserved(t, completed(), clock);
      await sendSequence(daemon, 'finished', 10);
      await flushed(daemon);
      await sendSequence(daemon, 'before', 10);
      clock.step(seconds);
      await assertSequences(t, [await snapshot(daemon, '--last', '1min')], {
        finished: 10,
        before: 10,
      });
      await sendSequence(daemon, 'after', 10);
      await flushed(daemon);
      const all = { finished: 10, before: 10, after: 10 };
      await assertSequences(t, [await snapshot(daemon, '--last', '1min')], all);

      await daemon.kill();
      const next = await startObserved(t, daemon.config, clock);
      await assertSequences(t, [await snapshot(next, '--last', '1min')], all);
    });

    test(`an incident's window spans a step of ${seconds} s`, async (t) => {
      const clock = steppedClock();
      const dir = path.join(scratchDir(), 'incidents');
      const outputs = [
        { dir, trigger: { when: "name == 'cause'", before: '5min', after: '5min' } },
      ];
      const daemon = await startObserved(
        t,
        completed({ outputs, rotate: { every: '200ms' } }),
        clock,
      );
      await sendSequence(daemon, 'before', 10);
      await sendSequence(daemon, 'cause', 1);
      clock.step(seconds);
      await sendSequence(daemon, 'after', 10);
      clock.skip(6 * 60);
      await daemon.report(); // This wakes it, so that its timers run.
      await daemon.untilSegments(1);
      assert.equal((await daemon.report()).outputs[0].incidents, 1);
      await assertSequences(t, segmentsIn(daemon, dir), { before: 10, cause: 1, after: 10 });
    });
  }
});
