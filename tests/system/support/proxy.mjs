// A TCP proxy on loopback, by which a test cuts one client off from a server.

import { once } from 'node:events';
import net from 'node:net';

/** Resolves to `{ url, cut, mend }` for the way to a broker. It ends with test `t`. */
export async function startProxy(t, server) {
  const sockets = new Set();
  let isCut = false;
  const proxy = net.createServer((client) => {
    if (isCut) return void client.destroy();
    const pair = [client, net.connect(server.port, '127.0.0.1')];
    for (const [i, socket] of pair.entries()) {
      sockets.add(socket.setNoDelay());
      socket.on('error', () => {}).pipe(pair[1 - i]);
      socket.on('close', () => sockets.delete(socket) && pair[1 - i].destroy());
    }
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');

  function cut() {
    isCut = true;
    for (const socket of sockets) socket.destroy();
  }
  t.after(() => (cut(), proxy.close()));
  return { url: `nats://127.0.0.1:${proxy.address().port}`, cut, mend: () => (isCut = false) };
}
