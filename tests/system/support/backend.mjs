// A mock OTLP/HTTP back end on loopback, which can be down, slow, or give any answer.

import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { readSpans } from './otlp-files.mjs';
import { scratchDir } from './paths.mjs';
import { until } from './process.mjs';
import { fields } from './protobuf.mjs';
import { message } from './wire.mjs';

/** Answers for `Backend.answer`. */
export const partialSuccess = (count, text) => ({ body: message({ 1: { 1: count, 2: text } }) });
export const failure = (status, text = '', headers = {}) => ({
  status,
  headers,
  body: message({ 2: text }),
});

/** The hex ids and the name of each span of a request, without the cost of a full decoding. */
const briefSpans = (body, at) =>
  fields(fields(fields([body], 1), 2), 2).map((span) => ({
    traceId: fields([span], 1)[0].toString('hex'),
    spanId: fields([span], 2)[0].toString('hex'),
    name: fields([span], 5).join(''),
    at,
  }));

class Backend {
  /**
   * Each is `{ at, url, headers, body, spans, status, socket }`. `at` is Date.now() when all of it
   * had arrived, and `body` is unpacked.
   */
  requests = [];
  /** `{ traceId, spanId, name, at }` for each span of the requests that it took, repeats too. */
  spans = [];
  /**
   * `{ status = 200, headers, body, delayMs, hangsUp }`, or a function from a request to that. A
   * request with a status of 2xx counts as taken on arrival, even if the answer never gets back.
   */
  answer = {};
  isDown = false;

  constructor(tls) {
    const serve = (...args) => this.#serve(...args).catch(() => args[1].destroy());
    this.server = tls ? https.createServer(tls, serve) : http.createServer(serve);
    this.server.on('connection', (socket) => this.isDown && socket.resetAndDestroy());
    this.scheme = tls ? 'https' : 'http';
  }

  async #serve(incoming, response) {
    const { url, headers, socket } = incoming;
    const sent = await buffer(incoming);
    const at = Date.now();
    const body = headers['content-encoding'] === 'gzip' ? gunzipSync(sent) : sent;
    const request = { at, url, headers, body, spans: briefSpans(body, at), socket };
    const answer = (typeof this.answer === 'function' ? this.answer(request) : this.answer) ?? {};

    request.status = answer.status ?? 200;
    this.requests.push(request);
    if (request.status < 300) for (const span of request.spans) this.spans.push(span);
    if (answer.delayMs) await sleep(answer.delayMs, null, { ref: false });
    if (answer.hangsUp) return socket.destroy();
    response.writeHead(request.status, {
      'content-type': 'application/x-protobuf',
      ...answer.headers,
    });
    return response.end(answer.body);
  }

  /** The value for `forward`. */
  get url() {
    return `${this.scheme}://127.0.0.1:${this.server.address().port}`;
  }

  up() {
    this.isDown = false;
    return Promise.resolve();
  }

  /** Resets its connections, and new ones. It keeps its port, which another test could take. */
  down() {
    this.isDown = true;
    this.server.closeAllConnections();
    return Promise.resolve();
  }

  /** Waits until it has taken at least `count` spans. */
  untilSpans(count) {
    return until(
      () => this.spans.length >= count,
      () => `${count} spans at the back end, which has ${this.spans.length}`,
    );
  }

  /** The spans that it took, as readSpans() gives them: decoded by OpenTelemetry's own schema. */
  decoded() {
    const file = path.join(scratchDir(), 'taken.otlp.pb');
    const taken = this.requests.filter(({ status }) => status < 300);
    fs.writeFileSync(file, Buffer.concat(taken.map(({ body }) => body)));
    return readSpans(file);
  }
}

/** Resolves to a back end that is up until test `t` ends. `tls` is for https.createServer(). */
export async function startBackend(t, { tls, answer = {} } = {}) {
  const backend = Object.assign(new Backend(tls), { answer });
  await once(backend.server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => {
    backend.server.close();
    backend.server.closeAllConnections();
  });
  return backend;
}
