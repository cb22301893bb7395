// What rules cost the daemon, and `convert --filter` beside jq on the same selection.
// --quick runs one round.
import path from 'node:path';
import { assertSameLines, names } from '../system/support/assertions.mjs';
import { outputsAt } from '../system/support/cli.mjs';
import { parse } from '../system/support/json.mjs';
import { expectedSlices } from '../system/support/reference.mjs';
import { readSpeedscope } from '../system/support/speedscope.mjs';
import { overUnixSocket } from './contenders.mjs';
import { compare, measure } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';
import { recording } from './recordings.mjs';
import { checkTarget, MB, printTable } from './report.mjs';
import { TEN_RULES } from './ten-rules.mjs';

const ROUNDS = 5;
const JQ_ROUNDS = 2;
const COST_TARGET = { atMost: 15, unit: '%' };
const JQ_TARGET = { atLeast: 10, unit: 'x' };

/** Each recording, with the name to select and the duration in microseconds that it must pass. */
const PRODUCERS = {
  chrome: { label: 'Chromium', name: 'ThreadPool_RunTask', overUs: 1000 },
  node: { label: 'Node', name: 'ZLIB_CALLBACK' }, // Begins and ends: jq cannot know a duration.
  clang: { label: 'clang', name: 'InstantiateFunction', overUs: 1000 },
};

async function measureRules(input, rounds) {
  let filtered = 0;
  const contenders = {
    none: () => overUnixSocket(input),
    async ten() {
      const cost = await overUnixSocket(input, { rules: TEN_RULES });
      filtered = cost.filtered / input.events;
      return cost;
    },
  };
  return { ...(await compare(contenders, rounds)), filtered };
}

/** Fails unless both select the same slices. */
function measureSelection(input, { name, overUs = 0 }, rounds) {
  const filter = `kind == 'slice' and name == '${name}'${overUs ? ` and dur > ${overUs}us` : ''}`;
  const program = `select(.name == "${name}"${overUs ? ` and .dur > ${overUs}` : ''})`;
  return withScratchDir(BENCH_DIR, async (dir) => {
    const outputs = outputsAt(path.join(dir, 'out'));
    const flags = Object.values(outputs).flatMap((file) => ['-o', file]);
    let selected = [];
    const contenders = {
      traced: () =>
        measure(TRACED, ['convert', '--strict', input.file, '--filter', filter, ...flags]),
      async jq() {
        const cost = await measure('jq', ['-c', program, input.file]);
        selected = expectedSlices(cost.stdout.trimEnd().split('\n').map(parse));
        return cost;
      },
    };
    const costs = await compare(contenders, rounds);
    const visible = selected.filter(({ dur }) => dur !== 0n);
    assertSameLines(names((await readSpeedscope(outputs)).slices), names(visible));
    return { ...costs, slices: selected.length };
  });
}

export default async function rules({ quick }) {
  const [ruleRows, selectionRows, targets] = [[], [], []];
  for (const [producer, selection] of Object.entries(PRODUCERS)) {
    const { label } = selection;
    const input = await recording(producer);
    const speed = ({ cpuSeconds }) => (input.bytes / MB / cpuSeconds).toFixed(0);

    const { none, ten, filtered } = await measureRules(input, quick ? 1 : ROUNDS);
    ruleRows.push({
      'socket to both files, MB per CPU-second': label,
      'no rules': speed(none),
      'ten rules': speed(ten),
      'events filtered': `${(100 * filtered).toFixed(1)}%`,
    });
    const { traced, jq, slices } = await measureSelection(input, selection, quick ? 1 : JQ_ROUNDS);
    selectionRows.push({
      'one selection, MB per CPU-second': label,
      jq: speed(jq),
      'convert --filter': speed(traced),
      'slices selected': slices,
    });
    const lost = 100 * (1 - none.cpuSeconds / ten.cpuSeconds);
    targets.push(
      checkTarget(`${label}: throughput lost to ten rules`, lost, COST_TARGET),
      checkTarget(`${label}: ratio to jq`, jq.cpuSeconds / traced.cpuSeconds, JQ_TARGET),
    );
  }
  [ruleRows, selectionRows, targets].forEach(printTable);
}
