// Reads OTLP files with OpenTelemetry's own schema, in Python.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { needsConda } from './conda.mjs';
import { succeed } from './formats.mjs';
import { ROOT, scratchDir } from './paths.mjs';
import { run } from './process.mjs';

export const PYTHON = path.join(ROOT, 'build/tools/python/bin/python');
const SCRIPT = path.join(ROOT, 'tests/system/support/otlp_schema.py');

/** The options of a test that uses this module. In CI it is never skipped. */
export const needsSchema = {
  skip:
    process.env.CI !== 'true' &&
    !fs.existsSync(PYTHON) &&
    needsConda("OpenTelemetry's Python packages"),
};

async function python(...args) {
  const { status, stdout, stderr } = await run(PYTHON, [SCRIPT, ...args]);
  assert.equal(status, 0, stderr);
  return stdout.toString();
}

/** The requests of each file. Ids and bytes are hex; 64-bit integers and doubles are strings. */
export async function requestsIn(...files) {
  // Decoding is slow, and a round trip often gives the same bytes.
  const contents = files.map((file) => fs.readFileSync(file, 'latin1'));
  const distinct = [...new Set(contents)];
  const firsts = distinct.map((content) => files[contents.indexOf(content)]);
  const decoded = JSON.parse(await python('decode', ...firsts));
  return contents.map((content) => decoded[distinct.indexOf(content)]);
}

/** Resolves to the path of a request that uses every field and every type of value. */
export async function randomRequest(seed, spanCount) {
  const file = path.join(scratchDir(), 'random.pb');
  await python('random', String(seed), String(spanCount), file);
  return file;
}

/** Each span with the rest of its ResourceSpans and ScopeSpans, none of which may be empty. */
export const spansOf = (requests) =>
  requests
    .flatMap(({ resourceSpans = [] }) => resourceSpans)
    .flatMap(({ scopeSpans, ...resource }) => scopeSpans.map((scope) => ({ resource, ...scope })))
    .flatMap(({ resource, spans, ...scope }) =>
      spans.map((span) => ({ ...span, resource, scope })),
    );

function valueOf(value = {}) {
  if (value.arrayValue) return (value.arrayValue.values ?? []).map(valueOf);
  if (value.kvlistValue) return objectOf(value.kvlistValue.values);
  if (value.intValue) return BigInt(value.intValue);
  if (value.doubleValue) return Number(value.doubleValue.replace('inf', 'Infinity'));
  if (value.bytesValue) return Buffer.from(value.bytesValue, 'hex');
  return value.stringValue ?? value.boolValue ?? null;
}

/** Attributes as an object. Integers are BigInts. */
function objectOf(attributes = []) {
  const object = Object.fromEntries(attributes.map(({ key, value }) => [key, valueOf(value)]));
  assert.equal(Object.keys(object).length, attributes.length, 'a key is repeated');
  return object;
}

/** The spans of the files in a handier form, by start. Times are BigInt nanoseconds. */
export async function readSpans(...files) {
  const spans = spansOf((await requestsIn(...files)).flat()).map((span) => ({
    ...span,
    start: BigInt(span.startTimeUnixNano),
    dur: BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano),
    attributes: objectOf(span.attributes),
    resource: objectOf(span.resource.resource?.attributes),
    scope: span.scope.scope,
    links: (span.links ?? []).map((link) => ({ ...link, attributes: objectOf(link.attributes) })),
    events: (span.events ?? []).map(({ name, timeUnixNano, attributes }) => ({
      name,
      ts: BigInt(timeUnixNano),
      attributes: objectOf(attributes),
    })),
  }));
  return spans.sort((a, b) => Number(a.start - b.start) || Number(b.dur - a.dur));
}

/** Runs `traced convert ARGS` to an OTLP file. Resolves to its spans and what the command said. */
export async function convertToSpans(...args) {
  const file = path.join(scratchDir(), 'out.otlp.pb');
  const { stderr } = await succeed(['convert', ...args, '-o', file]);
  return { file, stderr, spans: await readSpans(file) };
}

/** A line for each span, such as `child < parent`. A parent that is absent is `?`. */
export function parentage(spans) {
  const names = new Map(spans.map((span) => [span.traceId + span.spanId, span.name]));
  assert.equal(names.size, spans.length, 'an id is repeated');
  return spans.map(({ name, traceId, parentSpanId }) =>
    parentSpanId ? `${name} < ${names.get(traceId + parentSpanId) ?? '?'}` : name,
  );
}
