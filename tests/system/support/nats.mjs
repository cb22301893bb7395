// NATS servers on loopback, a client that speaks to them directly, and daemons that use them.

import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { startControlled } from './controlled.mjs';
import { eventually } from './eventually.mjs';
import { scratchDir } from './paths.mjs';
import { freePort } from './ports.mjs';
import { Child, until } from './process.mjs';

const NATS_SERVER = process.env.NATS_SERVER || '/usr/sbin/nats-server';
const LOOPBACK = '127.0.0.1';
const REPLY_WITHIN_MS = 3000;
export const STREAM = 'traced';

/** Publishes, and waits for replies. It has no credentials and no TLS. */
class Client {
  #socket;
  #unread = Buffer.alloc(0);
  #waiting = new Map();
  #inbox = `_INBOX.${randomInt(2 ** 40)}`;
  #requests = 0;

  constructor(port) {
    const options = { verbose: false, headers: true, no_responders: true };
    this.#socket = net.connect(port, LOOPBACK).setNoDelay();
    this.#socket.on('data', (chunk) => this.#read(chunk));
    this.#socket.on('error', (error) => this.#waiting.forEach(({ reject }) => reject(error)));
    this.#socket.write(`CONNECT ${JSON.stringify(options)}\r\nSUB ${this.#inbox}.* 1\r\n`);
  }

  #read(chunk) {
    this.#unread = Buffer.concat([this.#unread, chunk]);
    for (let end; (end = this.#unread.indexOf('\r\n')) >= 0;) {
      const [verb, subject, ...rest] = this.#unread.toString('utf8', 0, end).split(' ');
      let next = end + 2;
      if (verb === 'PING') this.#socket.write('PONG\r\n');
      if (verb === 'MSG' || verb === 'HMSG') {
        const bodyStart = next + (verb === 'HMSG' ? Number(rest.at(-2)) : 0);
        next += Number(rest.at(-1)) + 2;
        if (next > this.#unread.length) return;
        this.#waiting.get(subject)?.resolve(this.#unread.subarray(bodyStart, next - 2));
      }
      this.#unread = this.#unread.subarray(next);
    }
  }

  /** Resolves to the reply, parsed as JSON. */
  async request(subject, body) {
    const inbox = `${this.#inbox}.${this.#requests++}`;
    let timer;
    try {
      const reply = await new Promise((resolve, reject) => {
        timer = setTimeout(() => reject(new Error(`no reply to ${subject}`)), REPLY_WITHIN_MS);
        this.#waiting.set(inbox, { resolve, reject });
        this.#socket.write(`PUB ${subject} ${inbox} ${Buffer.byteLength(body)}\r\n`);
        this.#socket.write(body);
        this.#socket.write('\r\n');
      });
      assert.ok(reply.length, `nobody listens to ${subject}`);
      return JSON.parse(reply);
    } finally {
      clearTimeout(timer);
      this.#waiting.delete(inbox);
    }
  }

  close() {
    this.#socket.destroy();
  }
}

class Server {
  dir = scratchDir();
  /** The running process, or the last one. */
  child = undefined;

  constructor(t, name, port, monitorPort) {
    Object.assign(this, { name, port, monitorPort, url: `nats://${LOOPBACK}:${port}` });
    t.after(() => this.kill());
  }

  /** `extra` is more lines of the server's configuration. It applies from the next start. */
  configure(extra) {
    const lines = [
      `server_name: ${this.name}`,
      `listen: ${LOOPBACK}:${this.port}`,
      `http: ${LOOPBACK}:${this.monitorPort}`,
      `jetstream { store_dir: "${this.dir}" }`,
      extra,
    ];
    fs.writeFileSync(path.join(this.dir, 'nats.conf'), lines.join('\n'));
  }

  /** Starts it, or starts it again on the same store and ports. */
  async start() {
    const child = new Child(NATS_SERVER, ['-c', path.join(this.dir, 'nats.conf')]);
    this.child = child;
    await until(
      () => child.stderr.includes('Server is ready') || child.status !== undefined,
      () => `the broker, which said:\n${child.stderr}`,
    );
    assert.equal(child.status, undefined, child.stderr);
  }

  async kill() {
    await this.child?.kill();
  }

  get isRunning() {
    return this.child !== undefined && this.child.status === undefined;
  }

  /** Resolves to a page of the monitoring port, such as `jsz?streams=true`. */
  async monitor(page) {
    return (await fetch(`http://${LOOPBACK}:${this.monitorPort}/${page}`)).json();
  }

  /** Resolves to what this server knows of the stream and its consumers, if it has them. */
  async stream() {
    const report = await this.monitor('jsz?streams=true&consumers=true&config=true');
    const streams = report.account_details?.flatMap((account) => account.stream_detail ?? []);
    return streams?.find(({ name }) => name === STREAM);
  }

  /** Publishes one message, and resolves to the reply, which must be no error. */
  async publish(subject, body) {
    const client = new Client(this.port);
    try {
      const reply = await client.request(subject, body);
      assert.equal(reply.error, undefined);
      return reply;
    } finally {
      client.close();
    }
  }

  /** Asks JetStream's API, as in `api('STREAM.INFO.traced')`. */
  api(verb, request) {
    return this.publish(`$JS.API.${verb}`, request ? JSON.stringify(request) : '');
  }

  /** Resolves to the stream's messages as `{ subject, data }`. None may have been taken yet. */
  async messages() {
    const { state } = await this.api(`STREAM.INFO.${STREAM}`);
    const messages = [];
    for (let seq = state.first_seq; messages.length < state.messages; seq++) {
      const { message } = await this.api(`STREAM.MSG.GET.${STREAM}`, { seq });
      messages.push({ subject: message.subject, data: Buffer.from(message.data ?? '', 'base64') });
    }
    return messages;
  }
}

/** Resolves to a server that has its ports and has not been started. */
export async function newServer(t, extra = '', name = 'broker') {
  const server = new Server(t, name, await freePort(), await freePort());
  server.configure(extra);
  return server;
}

/** Resolves to a server that is ready. It is killed when test `t` ends. */
export async function startServer(t, extra = '') {
  const server = await newServer(t, extra);
  await server.start();
  return server;
}

/** Resolves to `{ servers, url, leader }` once three servers have chosen who leads them. */
export async function startCluster(t, extra = '') {
  const ports = [await freePort(), await freePort(), await freePort()];
  const routes = ports.map((port) => `"nats://${LOOPBACK}:${port}"`).join(', ');
  const servers = [];
  for (const [index, port] of ports.entries()) {
    const cluster = `cluster { name: fleet, listen: ${LOOPBACK}:${port}, routes: [${routes}] }`;
    servers.push(await newServer(t, `${cluster}\n${extra}`, `broker-${index}`));
  }
  await Promise.all(servers.map((server) => server.start()));
  await eventually(async () => assert.ok((await servers[0].monitor('jsz')).meta_cluster?.leader));
  return {
    servers,
    url: servers.map((server) => server.url).join(','),
    /** Resolves to the server that leads the stream, once one does. */
    leader: () =>
      eventually(async () => {
        for (const server of servers.filter(({ isRunning }) => isRunning)) {
          if ((await server.stream())?.cluster?.leader === server.name) return server;
        }
        return assert.fail('the stream has no leader');
      }),
  };
}

/**
 * Resolves to a daemon that takes events on a socket and forwards them to `url`. `forward` is more
 * keys of that output, and `outputs` are others. Given the `dir` of an earlier one, it goes on.
 */
export function startHost(t, url, { forward = {}, outputs = [], ...config } = {}, dir) {
  // A test's daemon looks for files in the first output's `dir`. This one is not written as JSON.
  const output = Object.defineProperty({ forward: url, ...forward }, 'dir', { value: 'out' });
  return startControlled(t, { state: 'state', outputs: [...outputs, output], ...config }, dir);
}

/** Resolves to a daemon that collects from `url`. `collect` is more keys of that source. */
export function startCollector(t, url, { collect = {}, ...config } = {}, dir) {
  return startControlled(t, { listen: [{ address: url, ...collect }], ...config }, dir);
}

/** Closes a host's segment, and waits until the broker has all that the host holds. */
export async function forwardAll(host) {
  await host.flush();
  await eventually(async () => assert.equal((await host.report()).forward.backlog_segments, 0));
}

/** Waits until collectors have acknowledged all that is in the stream. */
export function untilDrained(server) {
  return eventually(async () => assert.equal((await server.stream())?.state.messages, 0));
}
