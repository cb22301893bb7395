// The Node preload beside the application's OpenTelemetry.

import assert from 'node:assert/strict';
import test from 'node:test';
import { named, names } from './support/assertions.mjs';
import { OPENTELEMETRY, openTelemetryEnv, REGISTER, runPreloaded } from './support/preloaded.mjs';

const ORDERS = { before: [REGISTER, OPENTELEMETRY], after: [OPENTELEMETRY, REGISTER] };

for (const [order, preloads] of Object.entries(ORDERS)) {
  test(`loaded ${order} OpenTelemetry, it uses its ids and adds no second span`, async (t) => {
    const main = async ({ require, client, serve, ask, say, sleep, spin }) => {
      const { trace } = require('@opentelemetry/api');
      const headers = [];
      const back = await serve((request, response) => {
        headers.push(request.headersDistinct.traceparent.length);
        response.end();
      });
      const port = await serve(async ({ url }, response) => {
        spin(`start_${url.slice(1)}`, 60);
        const active = trace.getActiveSpan();
        await client().span(url, () => sleep(10));
        client().setAttributes({ user: 'ann' });
        await fetch(`http://127.0.0.1:${back}`);
        await new Promise((done) => require('node:http').get(`http://127.0.0.1:${back}`, done));
        say({ ...active.spanContext(), url, user: active.attributes.user, headers });
        response.end();
      });
      await ask(port, '/alone');
      await ask(port, '/called', `traceparent: 00-${'a'.repeat(32)}-${'b'.repeat(16)}-01\r\n`);
    };
    const sent = await runPreloaded(t, main, {
      flags: preloads.flatMap((file) => ['--require', file]),
      env: {
        ...openTelemetryEnv('http://127.0.0.1:1'),
        OTEL_NODE_ENABLED_INSTRUMENTATIONS: 'http,undici',
      },
    });
    assert.deepEqual(names(sent.spans), ['/alone', '/called']);
    for (const { url, traceId, spanId, user } of sent.said) {
      const own = named(sent.spans, url);
      assert.deepEqual([own.trace_id, own.parent_id, user], [traceId, spanId, 'ann']);
      assert.equal(sent.ownerOf(`start_${url.slice(1)}`), spanId);
      assert.ok(sent.holds.some(({ by_span }) => by_span === spanId));
      assert.ok(sent.waitsOf(own).some(({ on }) => on === 'timer'));
    }
    assert.deepEqual(sent.said[1].headers, [1, 1, 1, 1]);
  });
}

test('an SDK with no HTTP instrumentation leaves requests and calls to the preload', async (t) => {
  const { spans } = await runPreloaded(t, async ({ require, serve, ask }) => {
    const { trace } = require('@opentelemetry/api');
    const back = await serve((_, response) => response.end());
    const port = await serve(async (_, response) => {
      trace.getTracer('app').startActiveSpan('manual', (span) => span.end());
      await (await fetch(`http://127.0.0.1:${back}/back`)).text();
      response.end();
    });
    await ask(port, '/api');
    new (require('@opentelemetry/sdk-trace-node').NodeTracerProvider)().register();
    await ask(port, '/sdk');
  });
  const call = ['GET /back', 'GET /back'];
  assert.deepEqual(names(spans), ['GET /api', ...call, 'GET /sdk', ...call]);
});
