// The services that otlp-recording.mjs traces: `stock`, or `shop STOCK_PORT`.
//
// A request's number decides its fate, so every run has the same trees: 1 in 100 is slow, 1 in 100
// fails, and each order leaves work running after its answer.
const { context, trace, ROOT_CONTEXT, SpanKind, SpanStatusCode } = require('@opentelemetry/api');
const express = require('express');
const http = require('node:http');
const { setTimeout: sleep } = require('node:timers/promises');

const [name, stockPort] = process.argv.slice(2);
const tracer = trace.getTracer(name, '1.0.0');
const app = express().use(express.json());
const within = (title, options, work) =>
  tracer.startActiveSpan(title, options, async (span) => {
    try {
      return await work(span);
    } catch (error) {
      span.recordException(error);
      span.setStatus({ code: SpanStatusCode.ERROR, message: error.message });
      throw error;
    } finally {
      span.end();
    }
  });

if (name === 'stock') {
  const query = (title, text, ms, fails) =>
    within(
      title,
      {
        kind: SpanKind.CLIENT,
        attributes: { 'db.system.name': 'postgresql', 'db.query.text': text },
      },
      async () => {
        await sleep(ms);
        if (fails) throw new Error('deadlock detected');
      },
    );
  app.get('/stock/:id', async ({ params: { id } }, response) => {
    await query(
      'SELECT stock',
      `SELECT count FROM stock WHERE item = ${id}`,
      id % 100 === 7 ? 1200 : 2,
      id % 100 === 13,
    );
    response.json({ count: id % 9 });
  });
  app.get('/price/:id', async ({ params: { id } }, response) => {
    trace.getActiveSpan().addEvent('cache', { hit: id % 3 > 0, ratio: 0.66 });
    if (id % 3 === 0) await query('SELECT price', 'SELECT cents FROM price WHERE item = $1', 1);
    response.json({ cents: 100 + (id % 900) });
  });
} else {
  const stock = `http://127.0.0.1:${stockPort}`;
  const orders = [];
  const count = async (id) => {
    const reply = await fetch(`${stock}/stock/${id}?token=not-a-secret-${id}`);
    const body = await reply.json();
    if (!reply.ok) throw new Error(`stock answered ${reply.status}`);
    return body;
  };
  const price = (id) =>
    new Promise((done, fail) =>
      http.get(`${stock}/price/${id}`, (reply) => reply.resume().on('end', done)).on('error', fail),
    );
  app.get('/health', (_, response) => response.end());
  app.get('/item/:id', async ({ params: { id } }, response) => {
    const [item] = await Promise.all([count(id), price(id)]);
    response.json(
      await within('render', { attributes: { 'item.tags': ['new', 'größe'] } }, () => item),
    );
  });
  app.post('/order/:id', async ({ params: { id } }, response) => {
    await count(id);
    within(
      'send orders',
      { kind: SpanKind.PRODUCER, attributes: { 'messaging.system': 'memory' } },
      async (span) => {
        orders.push({ context: span.spanContext(), attributes: { 'order.id': Number(id) } });
        await sleep(40);
      },
    );
    response.status(201).json({ id });
    if (orders.length < 10) return;
    context.with(ROOT_CONTEXT, () =>
      within('process orders', { kind: SpanKind.CONSUMER, links: orders.splice(0) }, () =>
        sleep(5),
      ),
    );
  });
}
app.use((error, request, response, next) =>
  response.headersSent ? next(error) : response.status(500).json({ error: error.message }),
);
const server = app.listen(0, '127.0.0.1', () => process.send(server.address().port));
// The SDK flushes when the loop is about to drain.
process.on('disconnect', () => {
  server.close();
  server.closeAllConnections();
});
