// traced beside other programs on the same recordings, and beside two limits: the fastest parser,
// and a copy that parses nothing. `node --prof-process` is in the v8log benchmark.
// --quick runs one round, on the Node recording alone.
import fs from 'node:fs';
import path from 'node:path';
import { convert, overTcp, parseWithJsonC } from './contenders.mjs';
import { compareOn } from './measure.mjs';
import { ROOT } from './paths.mjs';
import * as peers from './peers.mjs';
import { MAIN_PRODUCERS, PRODUCERS, recording } from './recordings.mjs';
import { MB, MIB, printTable } from './report.mjs';

const ROUNDS = 3;
const WEB_PERFETTO = process.env.PERFETTO_WEB_DIST || path.join(ROOT, 'build/tools/perfetto');

const OURS = 'traced: TCP to both files';
const PARSER_LIMIT = 'a limit, simdjson: parse each line from memory';
const COPY_LIMIT = 'a limit, socat: TCP to a file, unparsed';
const BOTH_LIMITS = 'the two limits together';

const ifFound = (program, run) => peers.find(program) && run;
const ofDocument = (run) => (input) => run(input.document);

// Those that are not installed have no function.
const FAST = {
  [OURS]: overTcp,
  'traced: convert the document to both files': (input) =>
    convert({ ...input, file: input.document }),
  'json-c: parse each line': parseWithJsonC,
  [PARSER_LIMIT]: ifFound('simdjson_parse', peers.simdjson),
  [COPY_LIMIT]: ifFound('socat', peers.socat),
  'Fluent Bit: TCP, parse, lines to a file': ifFound('fluent-bit', peers.fluentBit),
  'Perfetto, native: import the document': ifFound(
    'trace_processor_shell',
    ofDocument(peers.importInNativePerfetto),
  ),
};
const SLOW = {
  'rsyslog: TCP, parse, lines to a file': ifFound('rsyslogd', peers.rsyslog),
  'jq: parse each line': ifFound('jq', peers.jq),
  'Perfetto, WebAssembly: import the document':
    fs.existsSync(WEB_PERFETTO) && ofDocument(peers.importInWebPerfetto),
  'speedscope: import the document': ofDocument(peers.importInSpeedscope),
};

const installed = (contenders) => Object.entries(contenders).filter(([, run]) => run);

/** Resolves to { program: cost }. A program that overflows its stack has none. */
async function measureAll(input, rounds) {
  const costs = await compareOn(input, Object.fromEntries(installed(FAST)), rounds);
  for (const [program, run] of installed(SLOW)) {
    costs[program] = await run(input).catch((error) => {
      if (!error.message.includes('Maximum call stack size exceeded')) throw error;
    });
  }
  const [parser, copy] = [costs[PARSER_LIMIT], costs[COPY_LIMIT]];
  if (parser && copy) {
    costs[BOTH_LIMITS] = { cpuSeconds: parser.cpuSeconds + copy.cpuSeconds };
  }
  return costs;
}

export default async function comparePeers({ quick }) {
  const rounds = quick ? 1 : ROUNDS;
  console.log(`\nMedian of ${rounds}; rsyslog, jq, WebAssembly and speedscope run once.`);
  console.log('In brackets is the CPU time as a multiple of that of traced on TCP.');
  const rows = {};
  for (const producer of quick ? ['node'] : MAIN_PRODUCERS) {
    const input = await recording(producer);
    const costs = await measureAll(input, rounds);
    const speed = ({ cpuSeconds }) =>
      `${(input.bytes / MB / cpuSeconds).toFixed(0)} (${(cpuSeconds / costs[OURS].cpuSeconds).toFixed(1)}x)`;
    for (const [program, cost] of Object.entries(costs)) {
      const row = (rows[program] ??= { speeds: {}, peaks: [] });
      row.speeds[PRODUCERS[producer]] = cost ? speed(cost) : 'overflows its stack';
      row.peaks.push(cost?.peakRssBytes ? (cost.peakRssBytes / MIB).toFixed(0) : '-');
    }
  }
  printTable(
    Object.entries(rows).map(([program, { speeds, peaks }]) => {
      return { 'MB per CPU-second': program, ...speeds, 'peak RSS, MiB': peaks.join(' / ') };
    }),
  );
  console.log();
  for (const [program, run] of Object.entries({ ...FAST, ...SLOW })) {
    if (!run) console.log(`- Not installed: ${program}`);
  }
}
