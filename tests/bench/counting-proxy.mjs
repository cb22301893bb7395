// Counts the bytes of TCP connections on their way to a port on loopback.
import { once } from 'node:events';
import net from 'node:net';

const LOOPBACK = '127.0.0.1';

/** Resolves to the proxy's port. It adds to `counts`, which is `{ bytesIn, bytesOut, open }`. */
export async function startProxy(t, targetPort, counts) {
  const proxy = net.createServer({ noDelay: true }, (client) => {
    const server = net.connect({ port: targetPort, host: LOOPBACK, noDelay: true });
    counts.open++;
    client.on('data', (chunk) => (counts.bytesIn += chunk.length));
    server.on('data', (chunk) => (counts.bytesOut += chunk.length));
    client.on('close', () => counts.open--);
    client.on('error', () => server.destroy()).pipe(server);
    server.on('error', () => client.destroy()).pipe(client);
  });
  await once(proxy.listen(0, LOOPBACK), 'listening');
  t.after(() => proxy.close());
  return proxy.address().port;
}
