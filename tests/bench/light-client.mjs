// A NATS client that writes without waiting and parses no message, so that hundreds of them leave
// the CPU to the brokers.
import { once } from 'node:events';
import net from 'node:net';

export class LightClient {
  /** Called when the broker says that a pull has lapsed or is full. */
  onPullEnded = undefined;

  static async connect(t, port) {
    const client = new LightClient();
    client.socket = net.connect({ port, host: '127.0.0.1', noDelay: true });
    client.inbox = `_INBOX.${crypto.randomUUID()}`;
    t.after(() => client.socket.destroy());
    await once(client.socket, 'data');
    client.socket.on('error', () => {}); // It shows as messages that are not delivered.
    client.socket.on('data', (chunk) => {
      if (chunk.includes('NATS/1.0 40')) client.onPullEnded?.();
      if (chunk.includes('PING\r\n')) client.socket.write('PONG\r\n');
    });
    client.socket.write(`CONNECT {"verbose":false,"headers":true}\r\nSUB ${client.inbox} 1\r\n`);
    return client;
  }

  /** Any reply goes to the inbox. */
  publish(subject, body) {
    const head = `PUB ${subject} ${this.inbox} ${body.length}\r\n`;
    this.socket.write(Buffer.concat([head, body, '\r\n'].map((part) => Buffer.from(part))));
  }
}
