// A service that answers one request in a hundred slowly, with its own users. It has no tracing
// code, and ends by itself.

import { once } from 'node:events';
import http from 'node:http';
import { findRepeatCustomers, listLargestOrders } from '../shop.mjs';

const REQUESTS = 500;
const CACHE_LIFE = 100;

let served = 0;
/** @type {number[]} */
let repeatCustomers = [];

const server = http.createServer((_request, response) => {
  if (++served % CACHE_LIFE === CACHE_LIFE / 2) repeatCustomers = findRepeatCustomers();
  response.end(JSON.stringify({ orders: listLargestOrders(), repeatCustomers }));
});
await once(server.listen(0, '127.0.0.1'), 'listening');

const { port } = /** @type {import('node:net').AddressInfo} */ (server.address());
for (let id = 0; id < REQUESTS; id++) {
  const [response] = await once(http.get(`http://127.0.0.1:${port}/customer/${id}`), 'response');
  await once(response.resume(), 'end');
}
server.close();
server.closeAllConnections();
