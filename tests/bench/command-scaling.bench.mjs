// What ten times the input costs each command and reader: ten times the traces, and a trace of ten
// times the spans. --quick runs one round. ONLY=REGEX chooses rows.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';
import { EPOCH_US, traceId } from '../system/support/explained.mjs';
import { heapProfile, perfScript, pprofProfile } from './generated-profiles.mjs';
import { asJaeger, asNdjson, asZipkin, SHAPES } from './generated-traces.mjs';
import { compare, measure } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';
import { checkTarget, MIB, printTable } from './report.mjs';

const ROUNDS = 5;
const SPANS = 10_000;
// Ten times this is about the largest trace that commands keep in one part.
const SPANS_OF_ONE_TRACE = 2500;
const READ_SHAPES = ['many traces', 'a random tree'];
const PROFILES = {
  pprof: (scale) => pprofProfile(3000 * scale),
  perf: (scale) => perfScript(3000 * scale),
  heapprofile: (scale) => heapProfile(20_000 * scale),
};
const SCALES = [1, 10];
const DAEMON_FILE = '20231114T221320Z-000001.pftrace';
const CPU_TARGET = { atMost: 11, unit: 'x' };
const RSS_TARGET = { atMost: 64, unit: ' MiB' };
const ONLY = new RegExp(process.env.ONLY ?? '');

const timeAt = (ms) => new Date(EPOCH_US / 1000 + ms).toISOString();

const convertTo = (dir, input, ...flags) => [
  ...['convert', '--strict', input, ...flags],
  ...['out.pftrace', 'out.speedscope.json'].flatMap((name) => ['-o', path.join(dir, name)]),
];

/** Each gives its arguments for a daemon's directory that has no index, and so must be read. */
const COMMANDS = {
  find: ({ files }) => ['find', files],
  'find --filter': ({ files }) => ['find', files, '--filter', "name == 'step 7' and dur > 1us"],
  why: ({ files }) => ['why', files],
  'why --all': ({ files }) => ['why', files, '--all'],
  'stats --every': ({ files }) => ['stats', files, '--every', '1s'],
  'diff of windows': ({ files, halfMs }) => [
    ...['diff', files, '--before', `${timeAt(0)}..${timeAt(halfMs)}`],
    ...['--after', `${timeAt(halfMs)}..${timeAt(3 * halfMs)}`],
  ],
  index: ({ files }) => ['index', files],
  'convert --trace': ({ dir, files }) => convertTo(dir, files, '--trace', traceId(1)),
  'convert --keep-trace': ({ dir, files }) => convertTo(dir, files, '--keep-trace', 'dur > 40ms'),
};

const convert = (from, to) =>
  execFileSync(TRACED, ['convert', '--strict', from, '-o', to], { stdio: 'pipe' });

/** Writes `content` as `name` in `dir`, and gzipped beside it. Resolves to the plain file's path. */
async function writeBoth(dir, name, content) {
  const file = path.join(dir, name);
  await fs.promises.writeFile(file, content);
  fs.writeFileSync(`${file}.gz`, gzipSync(fs.readFileSync(file), { level: 1 }));
  return file;
}

/** The contenders of a reader, by row. `name` may have any suffix: content tells the format. */
async function readerRuns(dir, name, content) {
  const file = await writeBoth(dir, name, content);
  const run = (input) => () => measure(TRACED, convertTo(dir, input));
  return { [`reading ${name}`]: run(file), [`reading ${name}, gzipped`]: run(`${file}.gz`) };
}

function commandRuns(dir, source, halfMs) {
  const runs = {};
  for (const [suffix, label] of Object.entries({ '': '', '.gz': ', gzipped' })) {
    const files = path.join(dir, `files${suffix}`);
    fs.mkdirSync(files);
    convert(source, path.join(files, DAEMON_FILE + suffix));
    for (const [command, argsOf] of Object.entries(COMMANDS)) {
      runs[command + label] = async () => {
        const cost = await measure(TRACED, argsOf({ dir, files, halfMs }));
        const indexes = fs.readdirSync(files).filter((name) => name !== DAEMON_FILE + suffix);
        assert.equal(indexes.length > 0, command === 'index', `indexes after ${command}`);
        for (const name of indexes) fs.rmSync(path.join(files, name), { recursive: true });
        return cost;
      };
    }
  }
  return runs;
}

async function shapeRuns(shape, dir, scale) {
  const count = scale * (shape === 'many traces' ? SPANS : SPANS_OF_ONE_TRACE);
  const spans = SHAPES[shape](count);
  const source = path.join(dir, 'source.ndjson');
  fs.writeFileSync(source, asNdjson(spans));
  const runs = commandRuns(dir, source, count / 2);
  if (!READ_SHAPES.includes(shape)) return runs;

  const asOtlp = (suffix) => {
    convert(source, source + suffix);
    return fs.readFileSync(source + suffix);
  };
  const formats = {
    OTLP: asOtlp('.otlp.pb'),
    'OTLP as JSON': asOtlp('.otlp.json'),
    Jaeger: asJaeger(spans),
    Zipkin: asZipkin(spans),
  };
  for (const [name, content] of Object.entries(formats))
    Object.assign(runs, await readerRuns(dir, name, content));
  return runs;
}

/** `makeRuns(dir, scale)` resolves to { row: contender }. Resolves to the greatest RSS. */
function measureGroup(group, makeRuns, rounds) {
  return withScratchDir(BENCH_DIR, async (parent) => {
    const runs = [];
    for (const scale of SCALES)
      runs.push(await makeRuns(fs.mkdtempSync(path.join(parent, `${scale}x-`)), scale));
    const rows = [];
    let peakRssBytes = 0;
    for (const row of Object.keys(runs[0]).filter((name) => ONLY.test(`${group}: ${name}`))) {
      const { once, tenfold } = await compare(
        { once: runs[0][row], tenfold: runs[1][row] },
        rounds,
      );
      peakRssBytes = Math.max(peakRssBytes, tenfold.peakRssBytes);
      rows.push({
        ...checkTarget(`${group}: ${row}`, tenfold.cpuSeconds / once.cpuSeconds, CPU_TARGET),
        ms: [once, tenfold].map((cost) => (cost.cpuSeconds * 1000).toFixed(0)).join(' to '),
        MiB: (tenfold.peakRssBytes / MIB).toFixed(0),
      });
    }
    if (rows.length) printTable(rows);
    return peakRssBytes;
  });
}

export default async function commandScaling({ quick }) {
  const rounds = quick ? 1 : ROUNDS;
  const groups = {};
  for (const shape of Object.keys(SHAPES)) groups[shape] = (...at) => shapeRuns(shape, ...at);
  groups.profiles = async (dir, scale) => {
    const runs = {};
    for (const [name, make] of Object.entries(PROFILES))
      Object.assign(runs, await readerRuns(dir, name, make(scale)));
    return runs;
  };
  console.log(`\nCPU time for ten times the input: medians of ${rounds}.`);
  const peaks = [];
  for (const [group, makeRuns] of Object.entries(groups))
    peaks.push(await measureGroup(group, makeRuns, rounds));
  printTable([checkTarget('The greatest RSS', Math.max(...peaks) / MIB, RSS_TARGET)]);
}
