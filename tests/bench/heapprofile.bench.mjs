// Reading a large .heapprofile, beside speedscope's importer. --quick runs one round.
import fs from 'node:fs';
import path from 'node:path';
import { heapProfile } from './generated-profiles.mjs';
import { compare, measure } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';
import { importInSpeedscope } from './peers.mjs';
import { checkTarget, MB, MIB, printTable } from './report.mjs';

const NODES = 300_000;
const TARGET = { atLeast: 3, unit: 'x' };

export default ({ quick }) =>
  withScratchDir(BENCH_DIR, async (dir) => {
    const file = path.join(dir, 'Heap.heapprofile');
    fs.writeFileSync(file, heapProfile(NODES));
    const convert = (name) => () =>
      measure(TRACED, ['convert', '--strict', file, '-o', path.join(dir, name)]);
    const { importer, ...ours } = await compare(
      {
        importer: () => importInSpeedscope(file),
        stats: () => measure(TRACED, ['stats', file]),
        'convert to speedscope': convert('out.speedscope.json'),
        'convert to Perfetto': convert('out.pftrace'),
      },
      quick ? 1 : 3,
    );
    printTable(
      Object.entries({ "speedscope's importer": importer, ...ours }).map(([name, result]) => ({
        [`${(fs.statSync(file).size / MB).toFixed(0)} MB`]: name,
        'CPU s': result.cpuSeconds.toFixed(2),
        MiB: (result.peakRssBytes / MIB).toFixed(0),
      })),
    );
    printTable(
      Object.entries(ours).map(([name, { cpuSeconds }]) =>
        checkTarget(`${name}: to the importer`, importer.cpuSeconds / cpuSeconds, TARGET),
      ),
    );
  });
