// The spans that the Node preload makes of requests and calls.

import assert from 'node:assert/strict';
import test from 'node:test';
import { named, names } from './support/assertions.mjs';
import { NODES } from './support/node.mjs';
import { runPreloaded } from './support/preloaded.mjs';

const ofKind = (spans, kind) => spans.filter(({ span_kind }) => span_kind === kind);

test('requests are named by their routes, or else by their paths without ids', async (t) => {
  const { spans, events } = await runPreloaded(t, async ({ require, serve, ask }) => {
    const express = require('express');
    const ok = (_, response) => response.end();
    const fail = (_request, _response, next) => next(new Error());
    const orders = express.Router().get('/', ok).get('/:order', ok).get('/:order/fail', fail);
    const app = express().get('/item/:name', ok).use('/shops/:shop/orders', orders);
    app.use((_error, _request, response, _next) => response.status(500).end());

    const fastify = require('fastify')();
    fastify.register(async (scope) => scope.get('/:name', async () => ''), { prefix: '/fast' });
    await fastify.listen({ host: '127.0.0.1', port: 0 });

    require('./tests/system/support/to-reversed.cjs');
    const router = new (require('@koa/router').Router)({ prefix: '/koa' });
    router.get('/:name', (context) => (context.body = ''));
    const koa = new (require('koa'))().use(router.routes());

    const paths = new Map([
      [
        await serve(app),
        [
          '/item/a?key=hunter2',
          '/shops/7/orders',
          '/shops/7/orders/b',
          '/shops/7/orders/c/fail',
          '/none/3',
        ],
      ],
      [fastify.server.address().port, ['/fast/d']],
      [await serve(koa.callback()), ['/koa/e']],
      [
        await serve(ok),
        [
          '/v2/3f2504e0-4f89-11d3-9a0c-0305e82c3301/s3/9fceb02d',
          '/reset/hunter2hunter2hunter2',
          '/u/hunter2@example.com/"',
        ],
      ],
    ]);
    for (const [port, list] of paths) for (const path of list) await ask(port, path);
  });
  assert.deepEqual(names(spans), [
    'GET /item/:name',
    'GET /shops/:id/orders',
    'GET /shops/:id/orders/:order',
    'GET /shops/:id/orders/:order/fail',
    'GET /none/:id',
    'GET /fast/:name',
    'GET /koa/:name',
    'GET /v2/:id/s3/:id',
    'GET /reset/:id',
    'GET /u/:id/"',
  ]);
  assert.deepEqual(
    [spans[3].path, spans[3].status, spans[3].error],
    ['/shops/7/orders/c/fail', 500, true],
  );
  assert.ok(!JSON.stringify(events).includes('hunter2'));
});

for (const { file: node, version } of NODES) {
  test(`Node ${version}: calls are spans up to their body's end, and pass the trace on`, async (t) => {
    const main = async ({ require, serve, ask, say, sleep }) => {
      const http = require('node:http');
      const seen = {};
      const port = await serve(async ({ url, headers }, response) => {
        seen[url] = [headers.traceparent, headers.tracestate];
        response.write('a');
        await sleep(20);
        response.end('b');
      });
      const get = (path, headers) =>
        new Promise((done) =>
          http.get({ host: '127.0.0.1', port, path, headers }, (r) => done(r.toArray())),
        );
      const fetchText = async (path, headers) =>
        (await fetch(`http://127.0.0.1:${port}${path}`, { headers })).text();
      const front = await serve(async (_, response) => {
        await Promise.all([
          get('/plain/1'),
          get('/list/1', ['Host', 'x']),
          get('/pairs/1', [['Host', 'x']]),
          get('/own', { TraceParent: 'mine' }),
          get('/own-list', ['Host', 'x', 'TraceParent', 'mine']),
          fetchText('/fetch/1'),
          fetchText('/own-fetch', { traceparent: 'mine' }),
          new Promise((done) => http.get('http://127.0.0.1:1/refused').on('error', done)),
        ]);
        response.end();
      });
      const caller = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-00`;
      await ask(front, '/front', `traceparent: ${caller}\r\ntracestate: k=v\r\n`);
      say({ seen, port });
    };
    const { spans, said } = await runPreloaded(t, main, { node });
    const [{ seen, port }] = said;
    const front = named(spans, 'GET /front');
    const calls = ofKind(spans, 'client');
    assert.deepEqual(
      calls.map(({ parent_id }) => parent_id),
      Array(8).fill(front.span_id),
    );
    for (const name of ['plain', 'list', 'pairs', 'fetch']) {
      const call = named(calls, `GET /${name}/:id`);
      assert.deepEqual(seen[`/${name}/1`], [`00-${'a'.repeat(32)}-${call.span_id}-00`, 'k=v']);
      assert.deepEqual([call.peer, call.status, call.error], [`127.0.0.1:${port}`, 200, undefined]);
      assert.ok(call.end - call.start > 15_000, name);
      assert.equal(named(ofKind(spans, 'server'), call.name).parent_id, call.span_id);
    }
    for (const path of ['/own', '/own-list', '/own-fetch']) {
      assert.deepEqual(seen[path], ['mine', null]);
    }
    assert.equal(named(calls, 'GET /refused').error, 'ECONNREFUSED');
  });
}

test("beside the application's own calls and a second copy, all is recorded once", async (t) => {
  const sent = await runPreloaded(t, async ({ require, client, serve, ask, say, spin }) => {
    client();
    for (const file of Object.keys(require.cache)) delete require.cache[file];
    require('./clients/node/register.js');
    const { configure, profile, setAttributes, span, traceHttp, traceId, traceRuntime } = client();
    configure({ name: 'renamed' });
    traceHttp();
    traceRuntime();
    profile.start();
    const port = await serve((_, response) => {
      setAttributes({ user: 'ann' });
      say(traceId());
      span('inner', () => spin('work', 60));
      response.end();
    });
    await ask(port, '/a/1');
  });
  const [request, inner] = sent.spans;
  assert.deepEqual(names(sent.spans), ['GET /a/:id', 'inner']);
  assert.deepEqual([request.user, request.trace_id], ['ann', sent.said[0]]);
  assert.deepEqual([inner.parent_id, sent.ownerOf('work')], [request.span_id, inner.span_id]);
  assert.equal(sent.holds.filter(({ by }) => by === 'GET /a/:id').length, 1);
  assert.equal(sent.events.findLast(({ name }) => name === 'process_name').args.name, 'renamed');
});
