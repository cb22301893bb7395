// For servers that cannot be told to choose a port themselves.

import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';

const givenPorts = new Set();

/** It lies below the ports that the kernel hands out, so it stays free while a server is down. */
export async function freePort() {
  for (;;) {
    const port = randomInt(10_000, 32_000);
    if (givenPorts.has(port)) continue;
    givenPorts.add(port);
    const probe = net.createServer().listen(port, '127.0.0.1');
    try {
      await once(probe, 'listening');
      await once(probe.close(), 'close');
      return port;
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}
