// What the exporter sends, and what it makes of a back end's answers.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { describe, test } from 'node:test';
import { failure, partialSuccess, startBackend } from './support/backend.mjs';
import { Daemon } from './support/daemon.mjs';
import { B, E, ndjson, onWallClock, X } from './support/events.mjs';
import {
  assertEachOnce,
  numbersAt,
  postNumbered,
  startExporter,
  untilExport,
} from './support/exporting.mjs';
import { metricsOf } from './support/fleet.mjs';
import { logLines, startObserved } from './support/observed.mjs';
import {
  needsSchema,
  parentage,
  randomRequest,
  requestsIn,
  spansOf,
} from './support/otlp-files.mjs';
import { post, request, span } from './support/otlp.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';
import { connect, send } from './support/sender.mjs';

const byId = (spans) => new Map(spans.map((item) => [item.traceId + item.spanId, item]));

describe('what is sent', { concurrency: 2 }, () => {
  test("spans arrive unchanged, by OpenTelemetry's own schema", needsSchema, async (t) => {
    const backend = await startBackend(t);
    const daemon = await startExporter(t, backend.url, { redact_credentials: false });
    const file = await randomRequest(1, 100);
    await post(daemon.config.listen[0], fs.readFileSync(file));
    await daemon.stop();
    const taken = scratchFile(Buffer.concat(backend.requests.map(({ body }) => body)), 'taken.pb');
    const [got, sent] = await requestsIn(taken, file);
    // A sender may leave a scope with no spans; we may not.
    for (const resource of sent[0].resourceSpans)
      resource.scopeSpans = resource.scopeSpans.filter((scope) => scope.spans);
    assert.equal(spansOf(got).length, 100);
    assert.deepEqual(byId(spansOf(got)), byId(spansOf(sent)));
  });

  test('--forward sends slices from the socket as a trace', needsSchema, async (t) => {
    const backend = await startBackend(t);
    const args = ['--listen', 'tcp:127.0.0.1:0', '--forward', `${backend.url}/otlp/`];
    const daemon = new Daemon(t, args, 'none', { cwd: scratchDir() });
    await daemon.untilListening();
    const pause = X('minor GC', 20, 2, { cat: 'gc' });
    await daemon.send(onWallClock([B('outer', 0), X('inner', 1, 2), E('outer', 9), pause]));
    await daemon.stop();
    assert.deepEqual(parentage(await backend.decoded()), ['outer', 'inner < outer']);
    const [{ url, headers }] = backend.requests;
    assert.deepEqual([url, headers['content-encoding']], ['/otlp/v1/traces', 'gzip']);
  });

  test('spans go out before their segment closes, and not again with it', async (t) => {
    const backend = await startBackend(t);
    const daemon = await startExporter(t, backend.url, { rotate: { every: '1h' } });
    await postNumbered(daemon, 0, 10);
    await backend.untilSpans(10);
    // This sender asks for no receipt, so nothing but the exporter has its span synced.
    const { socket } = await connect(daemon.config.listen[1]);
    const args = { trace_id: 'a'.repeat(32), span_id: 'b'.repeat(16) };
    socket.write(ndjson(onWallClock([X('10', 0, 1, { args })])));
    await backend.untilSpans(11);
    socket.destroy();
    await send(daemon.config.listen[1], onWallClock([X('11', 5, 1)]));
    await daemon.stop();
    await assertEachOnce(backend, 12);
    assert.equal(new Set(backend.requests.map((item) => item.socket)).size, 1, 'connections');
  });

  test('a kept trace goes out whole at its deciding span, also after a kill', async (t) => {
    const backend = await startBackend(t);
    const output = { forward: backend.url, rules: [{ keep_trace: 'dur > 1s' }] };
    let daemon = await startExporter(t, output, { rotate: { every: '1h' } });
    const postOne = (...args) => post(daemon.config.listen[0], request([span(...args)]));
    await postOne('0', { id: 2, trace: 1, parent: 1 });
    await postOne('dropped', { id: 9 });
    await postOne('1', { id: 1, dur: 2e6 });
    await untilExport(daemon, (row) => row.spans_sent === 2 && !row.spans_waiting);
    await daemon.kill();
    daemon = await startObserved(t, daemon.config);
    await postOne('2', { id: 3, trace: 1, parent: 1 });
    await backend.untilSpans(3);
    await daemon.stop();
    await assertEachOnce(backend, 3);
  });

  test("a reload's rules apply to what comes after it", async (t) => {
    const backend = await startBackend(t);
    const daemon = await startExporter(t, backend.url, { rotate: { every: '1h' } });
    await postNumbered(daemon, 0, 2);
    await daemon.reloadWith({ rules: [{ keep: "name == '2'" }] });
    await postNumbered(daemon, 2, 2);
    await backend.untilSpans(3);
    await daemon.stop();
    await assertEachOnce(backend, 3);
  });

  test('requests stay under 1 MiB, and may be left unpacked', async (t) => {
    const backend = await startBackend(t);
    const output = { forward: `${backend.url}/v1/traces`, compress: false };
    const daemon = await startExporter(t, output);
    await postNumbered(daemon, 0, 300, 9000);
    await daemon.stop();
    await assertEachOnce(backend, 300);
    for (const { url, headers, body } of backend.requests) {
      assert.deepEqual([url, headers['content-encoding']], ['/v1/traces', undefined]);
      assert.ok(body.length < 2 ** 20);
    }
  });
});

/** Resolves to a daemon that has queued spans 0 to 9 for a back end that gives `answer`. */
async function answeredWith(t, answer, more) {
  const backend = await startBackend(t, { answer });
  const daemon = await startExporter(t, backend.url, more);
  await postNumbered(daemon, 0, 10);
  await daemon.ask('flush');
  return { backend, daemon };
}

describe('answers', { concurrency: 4 }, () => {
  const page = { headers: { 'content-type': 'text/html' }, body: '<!doctype html>' };

  for (const [name, answers, pattern] of [
    ['a busy back end', [429, 502, 503, 504].map((status) => failure(status, 'later')), /later/],
    ['a wrong key', [failure(401), failure(403)], /HTTP 40.; check the credentials/],
    ['a wrong path', [failure(404)], /HTTP 404; check the address/],
    ['a web page', [page], /web page/],
    ['plain HTTP', [failure(400, 'Client sent an HTTP request to an HTTPS server.')], /https:/],
    ['a closed connection', [{ status: 500, hangsUp: true }], /./],
  ]) {
    test(`${name} loses nothing`, async (t) => {
      const { backend, daemon } = await answeredWith(t, answers[0]);
      const row = await untilExport(daemon, ({ error }) => error);
      assert.match(row.error, pattern);
      assert.deepEqual([row.spans_sent, row.spans_waiting, row.spans_rejected], [0, 10, 0]);
      for (const answer of answers.slice(1)) {
        const count = backend.requests.length;
        backend.answer = answer;
        // A reload ends the pause.
        await daemon.ask('reload');
        await daemon.until(() => backend.requests.length > count, 'a retry');
      }
      Object.assign(backend, { answer: {}, spans: [] });
      await daemon.ask('reload');
      await untilExport(daemon, (now) => now.spans_sent === 10 && !now.error && !now.spans_waiting);
      await assertEachOnce(backend, 10);
    });
  }

  test('Retry-After is obeyed', async (t) => {
    const answers = [failure(429, '', { 'retry-after': '1' })];
    const { backend } = await answeredWith(t, () => answers.pop());
    await assertEachOnce(backend, 10);
    assert.ok(backend.requests[1].at - backend.requests[0].at >= 1000);
  });

  test('rejections are counted by reason, logged as text, and not sent again', async (t) => {
    const json = JSON.stringify({ partialSuccess: { rejectedSpans: '2', errorMessage: 'old' } });
    const answers = [
      partialSuccess(3, 'too\nold \x1b[31m%s'),
      { body: json },
      partialSuccess(0, 'slow down'),
      failure(400, 'bad span'),
      { status: 500, headers: { 'content-type': 'text/plain' }, body: 'x'.repeat(200_000) },
      failure(418),
    ];
    const backend = await startBackend(t, { answer: () => answers.shift() });
    const daemon = await startExporter(t, backend.url, { metrics: 'tcp:127.0.0.1:0' });
    for (let i = 0; i < 6; i++) {
      await postNumbered(daemon, 10 * i, 10);
      await daemon.ask('flush');
    }
    const row = await untilExport(daemon, ({ spans_waiting }) => !spans_waiting);
    assert.equal(backend.requests.length, 6);
    assert.deepEqual([row.spans_sent, row.spans_rejected, row.error], [25, 35, undefined]);
    assert.match(
      await daemon.ask('status'),
      /25 sent, 0 waiting, 35 rejected: 5 partial_success, 10 bad_request, 10 server_error, 10 other_status\n {2}last error: HTTP 418/,
    );
    const metrics = await metricsOf(daemon);
    assert.match(metrics, /^traced_export_spans_sent_total\{output="http:\S+"\} 25$/m);
    assert.match(metrics, /^traced_export_spans_rejected_total\{.*"bad_request"\} 10$/m);
    await daemon.stop();
    assert.match(daemon.stderr, /rejected 3 spans: HTTP 200: too old \S+\[31m%s\n/);
    assert.match(daemon.stderr, /warns: HTTP 200: slow down\n/);
    assert.ok(!daemon.stderr.includes('\x1b'));
    assert.ok(logLines(daemon, /HTTP 500: x+\.\.\.$/)[0].length < 400);
  });

  test('a request that is too large is split, down to a span that is counted', async (t) => {
    const answer = ({ body }) => (body.length > 20_000 ? failure(413) : {});
    const backend = await startBackend(t, { answer });
    const daemon = await startExporter(t, backend.url);
    const resources = ['a', 'b', 'c'].map((service, i) => {
      const list = Array.from({ length: 40 }, (_, k) => 40 * i + k).map((n) =>
        span(`${n}`, { id: n + 1, attributes: { text: service.repeat(n === 119 ? 30_000 : 900) } }),
      );
      return request(list, { 'service.name': service }).resourceSpans[0];
    });
    await post(daemon.config.listen[0], { resourceSpans: resources });
    await daemon.ask('flush');
    const row = await untilExport(daemon, ({ spans_waiting }) => !spans_waiting);
    assert.deepEqual([row.spans_sent, row.rejected.too_large], [119, 1]);
    assert.deepEqual(numbersAt(backend), [...Array(119).keys()]);
    if (needsSchema.skip) return;
    for (const { attributes, resource, scope } of await backend.decoded()) {
      assert.deepEqual([resource['service.name'], scope.name], [attributes.text[0], 'test']);
    }
  });
});
