// Sends recorded OTLP requests again and again, with new trace ids and times.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import http2 from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { Cursor, fields } from '../system/support/protobuf.mjs';

const GRPC_PATH = '/opentelemetry.proto.collector.trace.v1.TraceService/Export';
const TIME_DIGITS = 19;
/** As from that many exporters. */
const PACED_IN_FLIGHT = 8;

/** The 64-bit fields of a span or an event, which are its times. */
function timesOf(message) {
  const times = [];
  for (const cursor = new Cursor(message); cursor.at < message.length;) {
    const wireType = Number(cursor.varint()) & 7;
    if (wireType === 1) times.push(cursor.take(8));
    else if (wireType === 0) cursor.varint();
    else cursor.take(wireType === 2 ? Number(cursor.varint()) : 4);
  }
  return times;
}

/** Where the trace ids and the times are. */
function indexProtobuf(bytes) {
  const offsetOf = (part) => part.byteOffset - bytes.byteOffset;
  const spans = fields(fields(fields([bytes], 1), 2), 2);
  return {
    spans: spans.length,
    ids: fields([...spans, ...fields(spans, 13)], 1).map(offsetOf),
    times: [...spans, ...fields(spans, 11)].flatMap(timesOf).map(offsetOf),
  };
}

function indexJson(bytes) {
  const text = bytes.toString('latin1');
  const after = (pattern) =>
    [...text.matchAll(pattern)].map((match) => match.index + match[0].length);
  return {
    spans: after(/"endTimeUnixNano"/g).length,
    ids: after(/"traceId":"/g),
    times: after(/imeUnixNano":"/g),
  };
}

export const bodyOf = (bytes, isJson = false) => ({
  bytes,
  isJson,
  ...(isJson ? indexJson : indexProtobuf)(bytes),
});

export const loadBodies = (files) =>
  files.map((file) => bodyOf(fs.readFileSync(file), file.endsWith('.json')));

export const spanCount = (bodies) => bodies.reduce((sum, body) => sum + body.spans, 0);

const maskOf = (round) => Math.imul(round, 0x9e3779b1);

/** What a recorded trace id, in hex, becomes in a round. */
export const idInRound = (id, round) =>
  ((parseInt(id.slice(0, 8), 16) ^ maskOf(round)) >>> 0).toString(16).padStart(8, '0') +
  id.slice(8);

const timeAt = ({ bytes, isJson }, at) =>
  isJson ? BigInt(bytes.toString('latin1', at, at + TIME_DIGITS)) : bytes.readBigUInt64LE(at);

/** A copy with the round mixed into the first 4 bytes of each trace id, and each time shifted. */
function renew(body, round, shiftNs) {
  const [copy, mask] = [Buffer.from(body.bytes), maskOf(round)];
  for (const at of body.ids) {
    if (body.isJson) copy.write(idInRound(copy.toString('latin1', at, at + 8), round), at);
    else copy.writeInt32BE(copy.readInt32BE(at) ^ mask, at);
  }
  for (const at of body.times) {
    if (body.isJson) copy.write(String(timeAt(body, at) + shiftNs), at);
    else copy.writeBigUInt64LE(timeAt(body, at) + shiftNs, at);
  }
  return copy;
}

/**
 * Resolves to how many spans `send(bytes)` was given. Each round ends at the time it begins.
 * Requests go one at a time, or else at `perSecond` spans a second.
 */
async function replay(bodies, wanted, send, perSecond = undefined) {
  const lastNs = bodies
    .flatMap((body) => body.times.map((at) => timeAt(body, at)))
    .reduce((a, b) => (a > b ? a : b));
  const [startMs, inFlight] = [performance.now(), []];
  let sent = 0;
  for (let i = 0, shiftNs; sent < wanted; i++) {
    const body = bodies[i % bodies.length];
    if (body === bodies[0]) shiftNs = BigInt(Date.now()) * 1_000_000n - lastNs;
    const earlyMs = perSecond ? startMs + (sent / perSecond) * 1000 - performance.now() : 0;
    if (earlyMs > 0) await sleep(earlyMs);
    inFlight.push(send(renew(body, Math.floor(i / bodies.length), shiftNs)));
    if (!perSecond || inFlight.length === PACED_IN_FLIGHT) await inFlight.shift();
    sent += body.spans;
  }
  await Promise.all(inFlight);
  return sent;
}

export function replayOverHttp(url, bodies, wanted, perSecond = undefined, { gzip } = {}) {
  const headers = {
    'content-type': bodies[0].isJson ? 'application/json' : 'application/x-protobuf',
    ...(gzip && { 'content-encoding': 'gzip' }),
  };
  const send = async (bytes) => {
    const request = http.request(new URL('/v1/traces', url), { method: 'POST', headers });
    const [reply] = await once(request.end(gzip ? gzipSync(bytes) : bytes), 'response');
    assert.equal(reply.statusCode, 200, String(await buffer(reply)));
  };
  return replay(bodies, wanted, send, perSecond);
}

export async function replayOverGrpc(url, bodies, wanted) {
  const session = http2.connect(url);
  const headers = {
    ':method': 'POST',
    ':path': GRPC_PATH,
    'content-type': 'application/grpc',
    te: 'trailers',
  };
  try {
    return await replay(bodies, wanted, async (bytes) => {
      const [stream, prefix, answer] = [session.request(headers), Buffer.alloc(5), {}];
      prefix.writeUInt32BE(bytes.length, 1);
      for (const part of ['response', 'trailers'])
        stream.on(part, (more) => Object.assign(answer, more));
      await once(stream.end(Buffer.concat([prefix, bytes])).resume(), 'close');
      assert.equal(answer['grpc-status'], '0', answer['grpc-message']);
    });
  } finally {
    session.close();
  }
}
