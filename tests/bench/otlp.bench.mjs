// A million spans from OTLP to both files and their index: plain, compressed as by the service, or
// by keep_trace. The baseline is protobuf-c only unpacking them. --quick makes one round.
import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import { compareSpans, SLOW_OR_FAILED, spansInFiles, wantedSpans } from './kept-spans.mjs';
import { compare } from './measure.mjs';
import { perMillionSpans, SPANS, throughDaemon, unpack } from './otlp-contenders.mjs';
import { otlpRecording } from './otlp-recording.mjs';
import { loadBodies, replayOverGrpc, replayOverHttp, spanCount } from './otlp-replay.mjs';
import { checkTarget, MIB, printTable } from './report.mjs';

const ROUNDS = 5;
const BASELINE = 'protobuf-c, unpack only';
const RSS_TARGET = { atMost: 64, unit: ' MiB' };

/** The recording is sent once, since a repeat would compress better than real spans do. */
async function sizeTarget(bodies) {
  const spans = spanCount(bodies);
  const { perfettoBytes } = await throughDaemon((url) => replayOverHttp(url, bodies, spans), {
    compress: true,
  });
  const gzippedBytes = bodies.reduce((sum, body) => sum + gzipSync(body.bytes).length, 0);
  return checkTarget(
    'a span in a compressed Perfetto file, against the gzipped requests',
    perfettoBytes / spans,
    {
      atMost: Number((gzippedBytes / spans).toFixed(2)),
      unit: ' bytes',
    },
  );
}

/** Whole rounds are sent, so that every trace is whole. */
async function keepingTraces(files, bodies) {
  const rounds = Math.ceil(SPANS / spanCount(bodies));
  const wanted = await wantedSpans(files, rounds);
  return {
    replay: (url) => replayOverHttp(url, bodies, rounds * spanCount(bodies)),
    rules: [{ keep_trace: SLOW_OR_FAILED }],
    async check(dir) {
      const faults = compareSpans(await spansInFiles(dir), wanted);
      assert.deepEqual(faults, { lost: 0, repeated: 0, unwanted: 0 });
    },
  };
}

export default async function otlp({ quick }) {
  const files = await otlpRecording('protobuf');
  const [protobuf, json] = [files, await otlpRecording('json')].map(loadBodies);
  const overHttp = (url) => replayOverHttp(url, protobuf, SPANS);
  const ways = {
    'HTTP, protobuf': { atLeast: 1.5, replay: overHttp },
    'HTTP, protobuf, compressed': { atLeast: 1.1, replay: overHttp, compress: true },
    gRPC: { atLeast: 1.1, replay: (url) => replayOverGrpc(url, protobuf, SPANS) },
    'HTTP, JSON': { atLeast: 0.5, replay: (url) => replayOverHttp(url, json, SPANS) },
    'HTTP, protobuf, keep_trace': { atLeast: 2, ...(await keepingTraces(files, protobuf)) },
  };
  const contenders = Object.entries(ways).map(([way, { replay, ...options }]) => [
    way,
    () => throughDaemon(replay, options).then(perMillionSpans),
  ]);
  const rounds = quick ? 1 : ROUNDS;
  const costs = await compare(
    { [BASELINE]: () => unpack(files), ...Object.fromEntries(contenders) },
    rounds,
  );
  const ratioOf = (way) => costs[BASELINE].cpuSeconds / costs[way].cpuSeconds;

  console.log(`\nMedians of ${rounds}.`);
  printTable(
    Object.entries(costs).map(([way, { cpuSeconds, peakRssBytes }]) => ({
      way,
      'thousand spans per CPU-second': (SPANS / 1000 / cpuSeconds).toFixed(0),
      ratio: `${ratioOf(way).toFixed(2)}x`,
      'peak RSS, MiB': (peakRssBytes / MIB).toFixed(0),
    })),
  );
  printTable([
    ...Object.entries(ways).flatMap(([way, { atLeast }]) => [
      checkTarget(`${way}: against protobuf-c`, ratioOf(way), { atLeast, unit: 'x' }),
      checkTarget(`${way}: peak RSS`, costs[way].peakRssBytes / MIB, RSS_TARGET),
    ]),
    await sizeTarget(protobuf),
  ]);
}
