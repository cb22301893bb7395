// A small HTTP service that sends a span for each request.
//
//   node --prof service.mjs SOCKET
//
// It prints its URL, and serves until its standard input ends.

import http from 'node:http';
import { configure, span, traceRuntime } from '../clients/node/index.js';
import { findRepeatCustomers, listLargestOrders } from './shop.mjs';

/** @type {Map<string | undefined, () => unknown>} */
const routes = new Map();
routes.set('/orders', listLargestOrders);
routes.set('/report', findRepeatCustomers);

configure({ name: 'shop', address: process.argv[2] });
traceRuntime();

let requests = 0;

/** @type {http.RequestListener} */
function handleRequest({ method, url }, response) {
  span(`${method} ${url}`, { request: ++requests }, () => {
    const route = routes.get(url);
    response.writeHead(route ? 200 : 404, { 'content-type': 'application/json' });
    response.end(JSON.stringify(route?.() ?? null));
  });
}

const server = http.createServer(handleRequest).listen(0, '127.0.0.1', () => {
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address());
  console.log(`serving http://127.0.0.1:${port}`);
});

process.stdin.resume().on('end', () => {
  server.close();
  server.closeAllConnections();
});
