// What each public sample should show: the table that lies beside the samples, and the file itself
// where the viewer behind a figure counts something else than we do.

import fs from 'node:fs';
import path from 'node:path';
import { gunzipSync } from 'node:zlib';
import { SAMPLES } from './paths.mjs';

export const PUBLIC = path.join(SAMPLES, 'public');

/** An object for each row, or none without the samples. */
export function tableRows(name = 'expected.tsv') {
  const table = path.join(PUBLIC, name);
  if (!fs.existsSync(table)) return [];
  const lines = fs.readFileSync(table, 'utf8').split('\n').filter(Boolean);
  const [columns, ...rows] = lines.map((line) => line.split('\t'));
  return rows.map((cells) => Object.fromEntries(columns.map((name, i) => [name, cells[i] ?? ''])));
}

const numbers = (cell) => (cell ? cell.split(',').map(Number) : []);
export const sum = (values) => values.reduce((total, value) => total + value, 0);

function documentOf({ file }) {
  const bytes = fs.readFileSync(path.join(PUBLIC, file));
  const text = (file.endsWith('.gz') ? gunzipSync(bytes) : bytes).toString().trim();
  const isLeftOpen = text.startsWith('[') && !text.endsWith(']');
  return JSON.parse(isLeftOpen ? `${text.replace(/,$/, '')}]` : text);
}

/** The ends that the Firefox Profiler, which pairs by name, shows as markers of their own. */
function countLoneEnds(events) {
  const open = new Map();
  let count = 0;
  for (const { ph, pid, tid, name } of [...events].sort((a, b) => a.ts - b.ts)) {
    const key = `${pid} ${tid} ${name}`;
    const depth = (open.get(key) ?? 0) + 'Bb'.includes(ph) - 'Ee'.includes(ph);
    count += depth < 0;
    open.set(key, Math.max(depth, 0));
  }
  return count;
}

function chromeMarkers(row) {
  const document = documentOf(row);
  const events = (document.traceEvents ?? document).filter(
    (e) => e.ph !== 'M' && e.name !== 'CpuProfile',
  );
  const count = (predicate) => events.filter(predicate).length;
  if (!row.fx_markers) return count(({ ph }) => 'XBbniIRNODST'.includes(ph));

  // It skips objects, the older async phases, and a complete event that has no duration.
  const skipped = count(({ ph, dur }) => 'NODST'.includes(ph) || (ph === 'X' && dur === undefined));
  return Number(row.fx_markers) + skipped - countLoneEnds(events);
}

const rowsOf = ({ schema, data }) =>
  data.map((cells) =>
    Object.fromEntries(Object.entries(schema).map(([name, i]) => [name, cells[i]])),
  );

function geckoThreads(profile) {
  if (typeof profile === 'string') return geckoThreads(JSON.parse(profile));
  if (profile.samples) return [profile];
  return [...profile.threads, ...(profile.processes ?? [])].flatMap(geckoThreads);
}

/** The viewer makes up a Jank marker wherever the delay of events peaks at 50 ms or more. */
function countJanks({ samples }) {
  const delays = rowsOf(samples)
    .map((sample) => sample.eventDelay ?? sample.responsiveness)
    .filter((delay) => typeof delay === 'number');
  return delays.filter((delay, i) => delay >= 50 && (delays[i + 1] ?? 0) < delay).length;
}

function firefoxMarkers(row) {
  if (row.format.startsWith('processed')) return Number(row.fx_markers);
  const document = documentOf(row);
  const threads = geckoThreads(document.profile ?? document);
  if (row.fx_markers) {
    return Number(row.fx_markers) - sum(threads.map(countJanks));
  }
  const rows = threads.flatMap(({ markers }) => rowsOf(markers));
  return rows.filter(({ data }) => data?.interval !== 'end').length;
}

// Read off the files, where the table has no figure or one that is only a viewer's opinion.
const CORRECTIONS = {
  // Addresses are named by their library and offset.
  'gecko-1.json': { top: ['firefox+0xf84', 2] },
  'gecko-2.json': { top: ['firefox+0xf84', 2] },
  'processed-3.json': { top: ['firefox+0x100000f84', 2] },
  'unsymbolicated.json': { top: ['libsystem_kernel.dylib+0x2bac', 60] },
  'firefox-153-esr.json.gz': { top: ['libc.so.6+0xfc26f', 135] },
  // Its samples come far faster than its interval, and unevenly, so they are folded by time.
  'argument-values.json': { foldedUs: 2672 },
  // A and B have equal times. B is written later, so A is inside it; speedscope has it reversed.
  'bex-interaction.json': { top: ['A', 2] },
  // speedscope refuses it. A runs for 1, and B for 2 with A inside it.
  'out-of-order-events.json': { samples: [3], top: ['A', 3] },
  // Its junk line is shown as a loss.
  'simple-with-invalids.txt': { lost: 1 },
  // speedscope tells its three slices named A apart by their args.
  'not-enough-end-events.json': { top: ['A', 11] },
  // The time in which two slices cross is folded once for each.
  'invalid-x-nesting.json': { crossed: 5 },
  'unbalanced-name.json': { crossed: 8 },
};

function fromTable(row) {
  const { format, file_samples, ss_non_idle, ss_top, ss_top_self, ss_unit, fx_top, fx_top_self } =
    row;
  const bySpeedscope = [ss_top.replace(/ \{.*\}$/, ''), Number(ss_top_self)];
  const byFirefox = fx_top ? [fx_top, Number(fx_top_self)] : undefined;

  if (/^(gecko|processed)/.test(format)) {
    return {
      samples: numbers(row.fx_weight || file_samples),
      top: byFirefox,
      markers: firefoxMarkers(row),
    };
  }
  if (format === 'speedscope' || format === 'folded') {
    return {
      samples: numbers(ss_non_idle),
      top: bySpeedscope,
      weight: ss_unit === 'seconds' ? 1e6 : 1,
    };
  }
  if (format === 'trace-events' && !file_samples) {
    return { busy: numbers(ss_non_idle), top: bySpeedscope, markers: chromeMarkers(row) };
  }
  // The Firefox Profiler resamples a timeline, but not a .cpuprofile.
  return format === 'chrome-timeline'
    ? { samples: numbers(file_samples), markers: chromeMarkers(row) }
    : { samples: numbers(file_samples), top: byFirefox };
}

/**
 * - `samples`: how many each sampled thread has.
 * - `weight`: of one sample, in µs or as a count, if the file gives weights rather than ticks.
 * - `markers`: how many slices and instants there are.
 * - `busy`: the µs that slices cover on each thread, if the file has nothing else.
 * - `top`: the name with the most self samples, or else µs, in the busiest thread, and that amount.
 */
export const figuresOf = (row) => ({
  samples: [],
  markers: 0,
  lost: 0,
  crossed: 0,
  ...fromTable(row),
  ...CORRECTIONS[path.basename(row.file)],
});
