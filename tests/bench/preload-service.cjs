// The service of node-preload.bench.mjs, with no tracing code: `preload-service.cjs BACK_PORT`.
const express = require('express');
const http = require('node:http');
const { json } = require('node:stream/consumers');

const agent = new http.Agent({ keepAlive: true });
const back = { host: '127.0.0.1', port: process.argv[2], agent };
const app = express();

app.get('/item/:id', async (request, response) => {
  const answer = await new Promise((resolve, reject) =>
    http.get({ ...back, path: `/price/${request.params.id}` }, resolve).on('error', reject),
  );
  response.json(await json(answer));
});

process.on('message', (command) => {
  if (command === 'collect') globalThis.gc();
  const { user, system } = process.cpuUsage();
  const client = process[Symbol.for('traced.client.1')];
  process.send({ us: user + system, ...process.memoryUsage(), ...client?.stats() });
});
process.on('disconnect', () => process.exit());
const server = app.listen(0, '127.0.0.1', () => process.send(server.address().port));
