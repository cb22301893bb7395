// Reading a large .heapprofile, beside speedscope's importer. --quick runs one round.
import fs from 'node:fs';
import path from 'node:path';
import { Random } from '../system/support/random.mjs';
import { compare, measure } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';
import { importInSpeedscope } from './peers.mjs';
import { checkTarget, MB, MIB, printTable } from './report.mjs';

const NODES = 300_000;
const FUNCTIONS = 5000;
const SAMPLE_BYTES = 32_800;
const TARGET = { atLeast: 3, unit: 'x' };

/** A random tree with stacks of up to 60 frames, and a sample for each third node. */
function makeProfile() {
  const random = new Random(1);
  const samples = [];
  const nodeOf = (id, callFrame, selfSize) => ({ callFrame, selfSize, id, children: [] });
  const stack = [nodeOf(1, { functionName: '(root)', scriptId: '0', url: '' }, 0)];
  for (let id = 2; id <= NODES; id++) {
    const n = random.between(1, FUNCTIONS);
    const callFrame = {
      functionName: `handle${n}`,
      scriptId: String(n % 300),
      url: `file:///srv/app/node_modules/package${n % 300}/lib/index.js`,
      lineNumber: n,
      columnNumber: n % 40,
    };
    const node = nodeOf(id, callFrame, id % 3 ? 0 : SAMPLE_BYTES);
    if (node.selfSize) samples.push({ size: SAMPLE_BYTES, nodeId: id, ordinal: id });
    if (stack.length > 60 || random.between(1, 8) === 1) {
      stack.length = Math.max(1, stack.length - random.between(1, 12));
    }
    stack.at(-1).children.push(node);
    stack.push(node);
  }
  return JSON.stringify({ head: stack[0], samples });
}

export default ({ quick }) =>
  withScratchDir(BENCH_DIR, async (dir) => {
    const file = path.join(dir, 'Heap.heapprofile');
    fs.writeFileSync(file, makeProfile());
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
