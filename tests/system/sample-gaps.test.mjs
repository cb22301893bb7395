// How long a sample lasts when its input does not say.

import assert from 'node:assert/strict';
import test from 'node:test';
import { traced } from './support/cli.mjs';
import { scratchFile } from './support/paths.mjs';

/** The microseconds that `stats` gives each function. */
async function timesOf(document) {
  const { stdout } = await traced(['stats', '--json', scratchFile(JSON.stringify(document))]);
  const { functions } = JSON.parse(stdout);
  return Object.fromEntries(functions.map(({ name, self }) => [name, self / 1000]));
}

/** Chrome's samples, from rows of a function, a tid and its times. */
const sampled = (...rows) => ({
  traceEvents: [],
  stackFrames: Object.fromEntries(rows.map(([name]) => [name, { name }])),
  samples: rows.flatMap(([sf, tid, times]) => times.map((ts) => ({ ts, pid: 1, tid, sf }))),
});

const every = (step, count, start = 0) => Array.from({ length: count }, (_, i) => start + i * step);

for (const [what, document, expected] of [
  [
    'one before a gap, and the last, last one interval',
    sampled(['work', 1, [...every(1000, 9), 500_000]], ['nap', 1, [9000]]),
    { work: 10_000, nap: 1000 },
  ],
  [
    'the first lasts one interval if a gap follows',
    sampled(['nap', 1, [0]], ['work', 1, every(1000, 3, 900_000)]),
    { work: 3000, nap: 1000 },
  ],
  [
    "a thread that mostly sleeps takes the others' interval",
    sampled(['work', 1, every(1000, 9)], ['nap', 2, [0, 300_000, 1e6]], ['once', 3, [5]]),
    { work: 9000, nap: 3000, once: 1000 },
  ],
  [
    'a thread that is sampled at another rate keeps its own',
    sampled(['fast', 1, every(1000, 50)], ['slow', 2, every(10_000, 6)]),
    { fast: 50_000, slow: 60_000 },
  ],
  [
    'one that came late lasts until the next',
    sampled(['work', 1, [...every(1000, 8), 10_500]], ['late', 1, [8000]]),
    { work: 9000, late: 2500 },
  ],
  [
    'those of a CPU profile last as their deltas say',
    {
      nodes: [
        { id: 1, callFrame: { functionName: '(root)' }, children: [2, 3] },
        { id: 2, callFrame: { functionName: 'work' } },
        { id: 3, callFrame: { functionName: 'wait' } },
      ],
      startTime: 0,
      endTime: 104_000,
      samples: [2, 2, 2, 3, 2],
      timeDeltas: [0, 1000, 1000, 1000, 100_000],
    },
    { work: 4000, wait: 100_000 },
  ],
]) {
  test(`samples: ${what}`, async () => assert.deepEqual(await timesOf(document), expected));
}
