// This build beside the one that $TRACED_BEFORE names, on the work of `socket` and `v8log`.
// --quick leaves out the v8.log.
import { convert, overUnixSocket, tail } from './contenders.mjs';
import { compareOn } from './measure.mjs';
import { MAIN_PRODUCERS, PRODUCERS, recording, typeScriptLog } from './recordings.mjs';
import { checkTarget, geometricMean, MIB, printTable } from './report.mjs';

const ROUNDS = 11;
const TARGET = { atMost: 1.05, unit: 'x' };

async function rowOf(work, input, run, program) {
  const contenders = { before: () => run({ ...input, program }), now: () => run(input) };
  const { before, now } = await compareOn(input, contenders, ROUNDS);
  const [ms, mib] = [(cost) => cost.cpuSeconds * 1000, (cost) => cost.peakRssBytes / MIB];
  return {
    work,
    'CPU before, ms': ms(before).toFixed(1),
    'now, ms': ms(now).toFixed(1),
    ratio: (ms(now) / ms(before)).toFixed(3),
    'peak RSS, MiB': `${mib(before).toFixed(0)} / ${mib(now).toFixed(0)}`,
  };
}

export default async function regression({ quick }) {
  const program = process.env.TRACED_BEFORE;
  if (!program) return console.log('Set TRACED_BEFORE to the executable to compare with.');

  const rows = {};
  for (const [producer, name] of Object.entries(PRODUCERS)) {
    rows[producer] = await rowOf(
      `socket: ${name}`,
      await recording(producer),
      overUnixSocket,
      program,
    );
  }
  for (const run of quick ? [] : [convert, tail]) {
    rows[run.name] = await rowOf(`v8.log: ${run.name}`, typeScriptLog(), run, program);
  }
  console.log(`\nMedian of ${ROUNDS}.`);
  printTable(Object.values(rows));
  const mean = geometricMean(MAIN_PRODUCERS.map((producer) => Number(rows[producer].ratio)));
  printTable([checkTarget('socket: CPU against before, geometric mean', mean, TARGET)]);
}
