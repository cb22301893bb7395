// The HTTP server of the demo's two services.

import http from 'node:http';

/**
 * Prints its URL, and serves JSON until standard input ends.
 * @param {Partial<Record<string, () => unknown>>} routes by the first part of the path
 */
export function serve(routes) {
  const server = http.createServer(async ({ url = '' }, response) => {
    const route = routes[url.split('/')[1]];
    const body = JSON.stringify((await route?.()) ?? null);
    response.writeHead(route ? 200 : 404, { 'content-type': 'application/json' }).end(body);
  });
  server.listen(0, '127.0.0.1', () => {
    const { port } = /** @type {import('node:net').AddressInfo} */ (server.address());
    console.log(`serving http://127.0.0.1:${port}`);
  });
  process.stdin.resume().on('end', () => {
    server.close();
    server.closeAllConnections();
  });
}
