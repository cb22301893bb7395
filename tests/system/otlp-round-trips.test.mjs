// A span that comes as OTLP leaves as OTLP unchanged, with its resource and scope, whatever it
// passes through. OpenTelemetry's own schema decodes both ends.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { gunzipSync } from 'node:zlib';
import { startControlled } from './support/controlled.mjs';
import { succeed } from './support/formats.mjs';
import { needsSchema, randomRequest, requestsIn, spansOf } from './support/otlp-files.mjs';
import { SAMPLES, scratchDir, scratchFile } from './support/paths.mjs';
import { seeds } from './support/random.mjs';

const ROUTES = ['.otlp.pb', '.otlp.json', '.pftrace', '.json', '.ndjson'];

const byId = (spans) => new Map(spans.map((span) => [span.traceId + span.spanId, span]));

function assertSameSpans(actual, expected) {
  const found = byId(actual);
  for (const [id, span] of byId(expected)) assert.deepEqual(found.get(id), span);
  assert.equal(actual.length, expected.length);
}

/** A sender may leave a scope with no spans; we may not. */
const sentSpans = (requests) =>
  spansOf(
    requests.map(({ resourceSpans }) => ({
      resourceSpans: resourceSpans.map((resource) => ({
        ...resource,
        scopeSpans: resource.scopeSpans.filter((scope) => scope.spans),
      })),
    })),
  );

/** Decoders of OTLP/JSON skip the fields that their schema lacks. */
const withoutUnknown = (spans) =>
  JSON.parse(JSON.stringify(spans), (key, value) =>
    key === 'unknown' || (['scope', 'resource'].includes(key) && isEmpty(value))
      ? undefined
      : value,
  );
const isEmpty = (value) => Object.keys(value).length === 0;

/** `originals` are the inputs in a form that the schema's decoder takes. */
async function assertRoundTrips(t, inputs, originals = inputs) {
  const dir = scratchDir();
  const saved = ROUTES.map((suffix) => path.join(dir, `saved${suffix}`));
  const again = saved.map((file) => `${file}.again.otlp.pb`);
  await succeed(['convert', '--strict', ...inputs, ...saved.flatMap((file) => ['-o', file])]);
  for (const [i, file] of saved.entries()) {
    await succeed(['convert', '--strict', file, '-o', again[i]]);
  }

  const [protobuf, json, ...rest] = await requestsIn(saved[0], saved[1], ...again, ...originals);
  const sent = sentSpans(rest.slice(again.length).flat());
  assertSameSpans(spansOf(protobuf), sent);
  assertSameSpans(withoutUnknown(spansOf(json)), withoutUnknown(sent));
  for (const [i, suffix] of ROUTES.entries()) {
    await t.test(`through ${suffix}`, () => assertSameSpans(spansOf(rest[i]), sent));
  }
}

for (const seed of seeds(2)) {
  test(`random spans come back unchanged (seed ${seed})`, needsSchema, async (t) => {
    await assertRoundTrips(t, [await randomRequest(seed, 400)]);
  });
}

const DIR = path.join(SAMPLES, 'otlp');
const needsSamples = {
  skip: needsSchema.skip || (!fs.existsSync(DIR) && 'needs the samples in ../shared'),
};

/** A copy with no gzip and no frames around its requests. */
function bare(file) {
  const bytes = gunzipSync(fs.readFileSync(file));
  if (file.includes('.json')) return scratchFile(bytes, 'bare.json');
  if (file.includes('.grpc')) {
    return scratchFile(bytes[0] ? gunzipSync(bytes.subarray(5)) : bytes.subarray(5));
  }
  if (!file.includes('.frames')) return scratchFile(bytes);
  const requests = [];
  for (let at = 0; at < bytes.length; at += 4 + requests.at(-1).length) {
    requests.push(bytes.subarray(at + 4, at + 4 + bytes.readUInt32BE(at)));
  }
  return scratchFile(Buffer.concat(requests));
}

// The Collector's files repeat the spans of other samples, so each is taken alone.
for (const [name, pattern] of Object.entries({
  'the SDKs': /^(?!collector).*\.gz$/,
  "the Collector's JSON lines": /^collector.*jsonl/,
  "the Collector's frames": /^collector.*frames/,
})) {
  test(`the spans of ${name} come back unchanged`, needsSamples, async (t) => {
    const names = fs.readdirSync(DIR, { recursive: true }).filter((file) => pattern.test(file));
    const files = names.map((file) => path.join(DIR, file));
    await assertRoundTrips(t, files, files.map(bare));
  });
}

test('a daemon writes the spans that it is sent unchanged', needsSchema, async (t) => {
  const daemon = await startControlled(t, {
    listen: ['otlp:127.0.0.1:0'],
    redact_credentials: false,
    outputs: [{ dir: 'out', formats: ['perfetto', 'otlp', 'otlp-json'] }],
  });
  const request = await randomRequest(3, 400);
  const reply = await fetch(`http://${daemon.address.slice('otlp:'.length)}/v1/traces`, {
    method: 'POST',
    headers: { 'Content-Type': 'application/x-protobuf' },
    body: fs.readFileSync(request),
  });
  assert.equal(reply.status, 200);
  await reply.arrayBuffer();

  const [snapshot, again] = ['a', 'b'].map((name) => path.join(scratchDir(), `${name}.otlp.pb`));
  await daemon.ask('snapshot', '-o', snapshot);
  await daemon.stop();
  const [json, protobuf, perfetto] = daemon.files().map((name) => path.join(daemon.out, name));
  await succeed(['convert', '--strict', perfetto, '-o', again]);

  const [sent, ...written] = await requestsIn(request, json, protobuf, snapshot, again);
  assertSameSpans(withoutUnknown(spansOf(written.shift())), withoutUnknown(sentSpans(sent)));
  for (const requests of written) assertSameSpans(spansOf(requests), sentSpans(sent));
});
