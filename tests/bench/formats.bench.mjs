// Every reader and writer, beside speedscope's importer where it reads the format.
// --quick runs one round, and leaves out the tenfold input.
import fs from 'node:fs';
import path from 'node:path';
import { SUFFIXES } from '../system/support/formats.mjs';
import { stats } from './contenders.mjs';
import { compare, measure } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';
import { importInSpeedscope } from './peers.mjs';
import { recording, tenfoldRecording, typeScriptLog } from './recordings.mjs';
import { checkTarget, MB, MIB, printTable } from './report.mjs';

const ROUNDS = 3;
const IMPORTER_TARGET = { atLeast: 10, unit: 'x' };
const IMPORTED_BY_SPEEDSCOPE = ['.speedscope.json', '.json', '.folded'];
// Below this, starting Node is most of what the importer's time would be.
const LARGE_BYTES = 10 * MB;
// Above this it takes minutes and many gigabytes.
const HUGE_BYTES = 200 * MB;

const seconds = ({ cpuSeconds }) => cpuSeconds.toFixed(2);
const mib = ({ peakRssBytes }) => (peakRssBytes / MIB).toFixed(0);

/** Writes the input in each format, and converts each to Perfetto. `targets` is optional. */
async function measureFormats(label, input, dir, rounds, targets) {
  const rows = [];
  for (const suffix of Object.values(SUFFIXES)) {
    const file = path.join(dir, `in${suffix}`);
    const { write, read } = await compare(
      {
        write: () => measure(TRACED, ['convert', '--strict', input.file, '-o', file]),
        read: () => measure(TRACED, ['convert', '--strict', file, '-o', `${dir}/out.pftrace`]),
      },
      rounds,
    );
    const bytes = fs.statSync(file).size;
    const imported =
      targets &&
      IMPORTED_BY_SPEEDSCOPE.includes(suffix) &&
      bytes >= LARGE_BYTES &&
      bytes < HUGE_BYTES
        ? await importInSpeedscope(file)
        : undefined;
    rows.push({
      [label]: suffix,
      MB: (bytes / MB).toFixed(1),
      'to it, CPU s': seconds(write),
      'to it, MiB': mib(write),
      'from it, CPU s': seconds(read),
      'from it, MiB': mib(read),
      "speedscope's importer, CPU s": imported ? seconds(imported) : '',
    });
    if (imported) {
      const ratio = imported.cpuSeconds / read.cpuSeconds;
      targets.push(checkTarget(`${label}, ${suffix}: to the importer`, ratio, IMPORTER_TARGET));
    }
    await stats({ file });
    fs.rmSync(file);
  }
  printTable(rows);
}

export default async function formats({ quick }) {
  const rounds = quick ? 1 : ROUNDS;
  const inputs = { Chromium: await recording('chrome'), 'v8.log': typeScriptLog() };
  const targets = [];
  for (const [label, input] of Object.entries(inputs)) {
    await withScratchDir(BENCH_DIR, (dir) => measureFormats(label, input, dir, rounds, targets));
  }
  if (!quick) {
    // The importer is left out here, for want of the memory.
    const input = await tenfoldRecording('chrome');
    await withScratchDir(BENCH_DIR, (dir) => measureFormats('Chromium x 10', input, dir, 1));
  }
  printTable(targets);
}
