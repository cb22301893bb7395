// OTLP of other shapes, transports and outputs than the `otlp` benchmark's, ranked by the ratio to
// protobuf-c only unpacking the same spans. --quick makes one round.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { until } from '../system/support/process.mjs';
import { fields } from '../system/support/protobuf.mjs';
import { compare } from './measure.mjs';
import { perMillionSpans, throughDaemon, unpack } from './otlp-contenders.mjs';
import { otlpRecording } from './otlp-recording.mjs';
import { loadBodies, replayOverGrpc, replayOverHttp } from './otlp-replay.mjs';
import * as shapes from './otlp-shapes.mjs';
import { checkTarget, MIB, printTable } from './report.mjs';

const ROUNDS = 3;
/** protobuf-c gets at least this many, so that its start does not count. */
const MIN_BASELINE_SPANS = 200_000;

const toFiles = (replay) => (bodies, spans) => throughDaemon((url) => replay(url, bodies, spans));
const gzipped = (url, bodies, spans) =>
  replayOverHttp(url, bodies, spans, undefined, { gzip: true });

async function toBackend(bodies, spans) {
  let received = 0;
  const backend = http.createServer(async (request, response) => {
    const body = gunzipSync(await buffer(request));
    received += fields(fields(fields([body], 1), 2), 2).length;
    response.end();
  });
  await once(backend.listen(0, '127.0.0.1'), 'listening');
  const replay = async (url) => {
    const sent = await replayOverHttp(url, bodies, spans);
    await until(
      () => received >= sent,
      () => 'the back end to get all spans',
    );
    return sent;
  };
  return throughDaemon(replay, {
    forward: `http://127.0.0.1:${backend.address().port}`,
    check: (dir, sent) => assert.equal(received, sent, 'spans at the back end'),
  }).finally(() => {
    backend.close();
    backend.closeAllConnections();
  });
}

const node = () => otlpRecording('protobuf');

/** `sent` gives the files that the daemon gets, if they are not the baseline's. */
export const CASES = {
  "Python's SDK": { files: shapes.pythonService },
  "Python's SDK, gRPC": { files: shapes.pythonService, run: toFiles(replayOverGrpc) },
  'Node, gzip': { files: node, run: toFiles(gzipped) },
  'Node, JSON': { files: node, sent: () => otlpRecording('json') },
  'Node, to a back end': { files: node, run: toBackend },
  'batches of one span': { files: shapes.singleSpans, spans: 2000 },
  'attributes of 4 KB': { files: shapes.largeAttributes, spans: 30_000 },
  '20 attributes that never repeat': { files: shapes.uniqueAttributes, spans: 100_000 },
  'traces of 5,000 spans': { files: shapes.largeTraces },
  'traces of one span': { files: shapes.oneSpanTraces },
  '2,000 resources': { files: shapes.manyResources },
};

async function measureCase(name, rounds) {
  const { files, sent = files, spans = 200_000, run = toFiles(replayOverHttp) } = CASES[name];
  const [baseline, bodies] = [await files(), loadBodies(await sent())];
  const costs = await compare(
    {
      baseline: () => unpack(baseline, Math.max(spans, MIN_BASELINE_SPANS)),
      traced: () => run(bodies, spans).then(perMillionSpans),
    },
    rounds,
  );
  return { name, ...costs, ratio: costs.baseline.cpuSeconds / costs.traced.cpuSeconds };
}

export default async function otlpShapes({ quick }) {
  const [rounds, results] = [quick ? 1 : ROUNDS, []];
  for (const name of Object.keys(CASES)) results.push(await measureCase(name, rounds));
  results.sort((a, b) => a.ratio - b.ratio);

  console.log(`\nMedians of ${rounds}.`);
  printTable(
    results.map(({ name, baseline, traced, ratio }) => ({
      input: name,
      'protobuf-c, µs a span': baseline.cpuSeconds.toFixed(2),
      'traced, µs a span': traced.cpuSeconds.toFixed(2),
      ratio: `${ratio.toPrecision(ratio < 1 ? 2 : 3)}x`,
      'peak RSS, MiB': (traced.peakRssBytes / MIB).toFixed(0),
    })),
  );
  const peakMiB = Math.max(...results.map(({ traced }) => traced.peakRssBytes)) / MIB;
  printTable([checkTarget('peak RSS', peakMiB, { atMost: 64, unit: ' MiB' })]);
}
