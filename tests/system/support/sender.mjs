// The sending side of the wire protocol. Addresses are spelled as the daemon's are.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { asInput } from './events.mjs';
import { run } from './process.mjs';

function endpoint(address) {
  if (address.startsWith('unix:')) return { path: address.slice('unix:'.length) };
  const [, host, port] = /^tcp:\[?(.*?)\]?:(\d+)$/.exec(address);
  return { host, port: Number(port) };
}

/** Opens a connection. `options` go to net.connect. */
export async function connect(address, options) {
  const socket = net.connect({ ...endpoint(address), noDelay: true, ...options });
  await once(socket, 'connect');

  let reply = '';
  socket.setEncoding('utf8').on('data', (text) => (reply += text));
  socket.on('error', () => {}); // A reset shows as a missing receipt.
  const closed = new Promise((resolve) => socket.on('close', () => resolve(reply)));

  return {
    socket,
    /** Resolves to all that the daemon answered, once the connection has closed. */
    closed,
    /** Takes events, text or bytes, and resolves once the kernel has them. */
    write: (input) => new Promise((resolve) => socket.write(asInput(input), resolve)),
    /** Half-closes, and resolves to the receipt. */
    async finish() {
      socket.end();
      assert.match(await closed, /^\{.*\}\n$/, 'the receipt is one line');
      return JSON.parse(reply);
    },
  };
}

/** Sends on a connection of its own, and resolves to the receipt. */
export async function send(address, input, options) {
  const connection = await connect(address, options);
  await connection.write(input);
  return connection.finish();
}

/** As send, from a new process: on a Unix socket that is another sender. */
export async function sendFromAnotherProcess(address, input) {
  const script = `process.stdin.pipe(net.connect(${JSON.stringify(endpoint(address))})).pipe(process.stdout)`;
  const { stdout } = await run(process.execPath, ['-e', script], { input: asInput(input) });
  return JSON.parse(stdout.toString());
}
