// Traces of a request through three services, with two spans in each, as an SDK would send them.

import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { event } from './events.mjs';
import { pack, request, span } from './otlp.mjs';
import { bytesField, fields } from './protobuf.mjs';
import { Random } from './random.mjs';
import { message } from './wire.mjs';

const [SERVER, CLIENT] = [2, 3];
const SERVICES = ['shop', 'cart', 'stock'];
/** Of each span's attributes. With fewer, batches would compress better than real ones. */
const VARIANTS = 4096;
const SLOW_US = 11 * 60e6;

/** What a span may be marked with, and the expression that matches it. */
export const MARKS = { failed: 'error', slow: 'dur > 10min', vip: "args.tenant == 'acme'" };

const incoming = (route, random) => ({
  name: `GET /${route}/:id`,
  kind: SERVER,
  attributes: {
    'http.request.method': 'GET',
    'url.scheme': 'http',
    'url.path': `/${route}/${random.between(1, 99_999)}`,
    'http.route': `/${route}/:id`,
    'server.address': `${route}.internal`,
    'server.port': 8080,
    'network.peer.address': `10.0.${random.between(0, 3)}.${random.between(1, 254)}`,
    'network.peer.port': random.between(32_768, 60_999),
    'network.protocol.version': '1.1',
    'user_agent.original': 'undici/6.21.0',
    'http.response.status_code': 200,
  },
});

const outgoing = (route, random) => ({
  name: 'GET',
  kind: CLIENT,
  attributes: {
    'http.request.method': 'GET',
    'url.full': `http://${route}.internal:8080/${route}/${random.between(1, 99_999)}`,
    'server.address': `${route}.internal`,
    'server.port': 8080,
    'network.peer.address': `10.0.4.${random.between(1, 8)}`,
    'network.peer.port': 8080,
    'http.response.status_code': 200,
  },
});

const query = (table, random) => ({
  name: `SELECT ${table}`,
  kind: CLIENT,
  attributes: {
    'db.system.name': 'postgresql',
    'db.namespace': 'shop',
    'db.query.text': `SELECT count FROM ${table} WHERE item = ${random.between(1, 99_999)}`,
    'server.address': 'db.internal',
    'server.port': 5432,
  },
});

/** From the root down. Each is the parent of the next. */
const CHAIN = [
  [incoming, 'item'],
  [outgoing, 'cart'],
  [incoming, 'cart'],
  [outgoing, 'stock'],
  [incoming, 'stock'],
  [query, 'stock'],
];

const resourceOf = (service, host) => ({
  'service.name': service,
  'service.version': '2.14.1',
  'host.name': host,
  'host.arch': 'amd64',
  'process.pid': 4000 + SERVICES.indexOf(service),
  'process.executable.name': 'node',
  'process.executable.path': '/usr/local/bin/node',
  'process.command': `/srv/${service}/server.js`,
  'process.command_args': ['/usr/local/bin/node', `/srv/${service}/server.js`],
  'process.owner': 'app',
  'process.runtime.name': 'nodejs',
  'process.runtime.version': '22.11.0',
  'process.runtime.description': 'Node.js',
  'telemetry.sdk.language': 'nodejs',
  'telemetry.sdk.name': 'opentelemetry',
  'telemetry.sdk.version': '2.1.0',
});

/** Trace `n` of a seed, as its three parts. A part has the two spans of one service. */
export function crossingTrace(seed, n) {
  const digits = hash('sha512', `${seed} ${n}`);
  const number = (i) => parseInt(digits.slice(4 * i, 4 * i + 4), 16);
  const idOf = (depth) => digits.slice(32 + 16 * depth, 48 + 16 * depth);
  const [trace, startUs] = [digits.slice(0, 32), Date.now() * 1000 - 50_000];
  const spanAt = (depth) => ({
    trace,
    depth,
    id: idOf(depth),
    parent: depth ? idOf(depth - 1) : undefined,
    variant: number(depth) % VARIANTS,
    startUs: startUs + 1000 * depth + (number(depth + 8) % 1000),
    durUs: 40_000 - 5000 * depth - (number(depth + 16) % 3000),
    mark: undefined,
  });
  return SERVICES.map((service, i) => ({ service, spans: [spanAt(2 * i), spanAt(2 * i + 1)] }));
}

export function mark(one, how) {
  one.mark = how;
  if (how === 'slow') Object.assign(one, { startUs: one.startUs - SLOW_US, durUs: SLOW_US + 1000 });
}

function described({ depth, variant, mark }) {
  const [describe, target] = CHAIN[depth];
  const { attributes, ...rest } = describe(target, new Random(depth * VARIANTS + variant));
  return { ...rest, attributes: { ...attributes, ...(mark === 'vip' && { tenant: 'acme' }) } };
}

const templates = new Map([undefined, ...Object.keys(MARKS)].map((how) => [how, new Map()]));

/** Encoding each span anew would take more CPU than the fleet, so ids and times are filled in. */
function templateOf(one) {
  const [known, key] = [templates.get(one.mark), one.depth * VARIANTS + one.variant];
  if (!known.has(key)) {
    const { name, ...rest } = described(one);
    const status = one.mark === 'failed' ? { code: 2 } : undefined;
    const packed = pack(request([span(name, { parent: one.parent, status, ...rest })]));
    const [body] = fields(fields(fields([packed], 1), 2), 2);
    const bytes = bytesField(2, body);
    const timesAt = bytes.indexOf(name) + name.length + 3;
    assert.deepEqual([bytes[timesAt - 1], bytes[timesAt + 8]], [(7 << 3) | 1, (8 << 3) | 1]);
    known.set(key, { bytes, idsAt: bytes.length - body.length + 2, timesAt });
  }
  return known.get(key);
}

/** Takes seconds, which a timed load should not have to spend at its start. */
export function prepareTemplates() {
  for (const one of crossingTrace(0, 0).flatMap(({ spans }) => spans)) {
    for (let variant = 0; variant < VARIANTS; variant++) templateOf({ ...one, variant });
  }
}

function packSpans(spans) {
  const forms = spans.map(templateOf);
  const packed = Buffer.concat(forms.map(({ bytes }) => bytes));
  let at = 0;
  for (const [i, { trace, id, parent, startUs, durUs }] of spans.entries()) {
    const { bytes, idsAt, timesAt } = forms[i];
    packed.write(trace, at + idsAt, 'hex');
    packed.write(id, at + idsAt + 18, 'hex');
    if (parent) packed.write(parent, at + idsAt + 28, 'hex');
    packed.writeBigUInt64LE(BigInt(startUs) * 1000n, at + timesAt);
    packed.writeBigUInt64LE(BigInt(startUs + durUs) * 1000n, at + timesAt + 9);
    at += bytes.length;
  }
  return packed;
}

/** Gives a function that makes an OTLP request in protobuf of the parts that ran on `host`. */
export function otlpEncoder(host) {
  const scope = message({ 1: { 1: '@opentelemetry/instrumentation-http', 2: '0.205.0' } });
  const resources = SERVICES.map((service) => {
    const [resource] = fields(fields([pack(request([], resourceOf(service, host)))], 1), 1);
    return bytesField(1, resource);
  });
  const ofService = (parts) => (service, i) => {
    const spans = parts.filter((part) => part.service === service).flatMap((part) => part.spans);
    if (!spans.length) return [];
    const scopeSpans = bytesField(2, Buffer.concat([scope, packSpans(spans)]));
    return bytesField(1, Buffer.concat([resources[i], scopeSpans]));
  };
  return (parts) => Buffer.concat(SERVICES.flatMap(ofService(parts)));
}

const idArgs = ({ trace, id }) => ({ trace_id: trace, span_id: id });
/** Nearly each span has a thread of its own, so that no end closes another's begin. */
const threadOf = ({ id }) => ({ pid: 4000, tid: 1 + parseInt(id.slice(0, 7), 16) });

/** A span as a complete event for the socket. */
export function asSlice(one) {
  const { name, kind, attributes } = described(one);
  const args = {
    ...idArgs(one),
    ...(one.parent && { parent_id: one.parent }),
    span_kind: kind === SERVER ? 'server' : 'client',
    ...attributes,
    ...(one.mark === 'failed' && { error: true }),
  };
  return event('X', name, one.startUs, { ...threadOf(one), dur: one.durUs, args });
}

export function asBeginAndEnd(one) {
  const { name, ts, dur, args } = asSlice(one);
  return [
    event('B', name, ts, { ...threadOf(one), args }),
    event('E', name, ts + dur, threadOf(one)),
  ];
}

export const sampleName = ({ id }) => `work of ${id}`;

/** A CPU profile with one sample, which names the span and has a function of its own. */
export function asProfile(one) {
  const node = (functionName, i) => ({ id: i + 1, parent: i && 1, callFrame: { functionName } });
  const cpuProfile = {
    nodes: ['(root)', '(idle)', sampleName(one)].map(node),
    startTime: one.startUs,
    endTime: one.startUs + 1000,
    samples: [3, 2],
    timeDeltas: [0, 1000],
    spans: [idArgs(one)],
    sampleSpans: [0, -1],
    traced: { gapNode: 2 },
  };
  return event('I', 'CpuProfile', one.startUs, {
    ...threadOf(one),
    args: { data: { cpuProfile } },
  });
}
