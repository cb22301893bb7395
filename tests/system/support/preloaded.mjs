// Programs that run under the Node preload, and what they send.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import net from 'node:net';
import path from 'node:path';
import readline from 'node:readline';
import { CLIENT } from './client.mjs';
import { newUnixAddress } from './daemon.mjs';
import { ROOT, scratchDir, scratchFile } from './paths.mjs';
import { Child } from './process.mjs';

export const REGISTER = path.join(CLIENT, 'register.js');
export const OPENTELEMETRY = createRequire(import.meta.url).resolve(
  '@opentelemetry/auto-instrumentations-node/register',
);

/** Exports traces alone to `endpoint`. The other detectors would call the clouds' addresses. */
export const openTelemetryEnv = (endpoint) => ({
  OTEL_EXPORTER_OTLP_ENDPOINT: endpoint,
  OTEL_METRICS_EXPORTER: 'none',
  OTEL_LOGS_EXPORTER: 'none',
  OTEL_NODE_RESOURCE_DETECTORS: 'env,host,process',
});

/** Stands where the daemon would, to see the events as they are sent. */
export class Listener {
  events = [];
  #closed = [];

  constructor(t, address = newUnixAddress()) {
    this.address = address;
    const server = net.createServer((socket) => {
      const lines = readline.createInterface({ input: socket });
      lines.on('line', (line) => this.events.push(JSON.parse(line)));
      this.#closed.push(once(lines, 'close'));
    });
    server.listen(address.slice('unix:'.length));
    t.after(() => server.close());
  }

  /** Call it once the senders have ended. */
  async drained() {
    await new Promise(setImmediate);
    await Promise.all(this.#closed);
    return this;
  }

  /** Each has its name and args, and `start` and `end` in microseconds. */
  get spans() {
    const ends = new Map(this.events.filter(({ ph }) => ph === 'e').map((end) => [end.id, end]));
    return this.events
      .filter(({ ph }) => ph === 'b' || ph === 'x')
      .map(({ name, id, ts, dur, args }) => {
        const end = ends.get(id);
        return {
          name,
          start: ts,
          end: dur === undefined ? end?.ts : ts + dur,
          ...args,
          ...end?.args,
        };
      })
      .sort((a, b) => a.start - b.start);
  }

  get holds() {
    const holds = this.events.filter(({ cat }) => cat === 'loop');
    return holds.map(({ ts, dur, args }) => ({ start: ts, dur, ...args }));
  }

  waitsOf({ span_id }) {
    const isWait = ({ name, args }) => name === 'resumed' && args.span_id === span_id;
    return this.events.filter(isWait).map(({ args }) => args);
  }

  /** Each has the names of its `frames`, and the ids of its span if it has one. */
  get samples() {
    return this.events
      .filter(({ name }) => name === 'CpuProfile')
      .flatMap(({ args }) => {
        const { nodes, samples, spans, sampleSpans } = args.data.cpuProfile;
        const byId = new Map(nodes.map((node) => [node.id, node]));
        const frames = (node) =>
          node ? [...frames(byId.get(node.parent)), node.callFrame.functionName] : [];
        return samples.map((id, i) => ({ frames: frames(byId.get(id)), ...spans[sampleSpans[i]] }));
      });
  }

  /** The `key` of most of the samples in the function `name`, of which there must be some. */
  ownerOf(name, key = 'span_id') {
    const ids = this.samples.filter(({ frames }) => frames.includes(name)).map((s) => s[key]);
    assert.ok(ids.length, `no samples in ${name}`);
    return ids.sort()[ids.length >> 1];
  }
}

/** What a program's `main` is given. It is turned into text, so it can use nothing from here. */
function helpers(require, client) {
  const http = require('node:http');
  const listen = (server) =>
    new Promise((resolve) =>
      server.listen(0, '127.0.0.1', () => resolve(server.address().port)).unref(),
    );
  return {
    require,
    listen,
    client: () => require(client),
    sleep: require('node:timers/promises').setTimeout,
    say: (value) => console.log(JSON.stringify(value)),
    /** Resolves to the port of a new server. */
    serve: (handler) => listen(http.createServer(handler)),
    /** A request over a bare socket, so that it has no client span. Resolves when that closes. */
    ask(port, path, headers = '') {
      const socket = require('node:net').connect(port, '127.0.0.1');
      socket.write(`GET ${path} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n${headers}\r\n`);
      return Object.assign(new Promise((done) => socket.resume().on('close', done)), { socket });
    },
    /** Burns `ms` in a function of the given name. */
    spin(name, ms) {
      const loop = `for (const end = performance.now() + ms; performance.now() < end; )
        for (let i = 0; i < 1e4; i++) ms = Math.abs(ms);`;
      const source = `(function ${name}(ms) { ${loop} })`;
      require('node:vm').runInThisContext(source, { filename: '/app/work.js' })(ms);
    },
  };
}

/** Starts the source of `main` under the preload. It can require the repository's packages. */
export function startPreloaded(t, address, main, options = {}) {
  const { node = process.execPath, flags = ['--require', REGISTER], env } = options;
  const requireAtRoot = `require('node:module').createRequire(${JSON.stringify(`${ROOT}/`)})`;
  const source = `(${main})((${helpers})(${requireAtRoot}, ${JSON.stringify(CLIENT)}))
    .then(() => process.exit());`;
  const child = new Child(node, [...flags, scratchFile(source, 'program.cjs')], {
    cwd: scratchDir(),
    env: { TRACED_SOCKET: address, TRACED_SAMPLE_INTERVAL_US: '2000', ...env },
  });
  t.after(() => child.kill());
  return child;
}

/** Runs `main`, which must succeed silently. Resolves to its Listener, with what it `said`. */
export async function runPreloaded(t, main, options) {
  const listener = new Listener(t);
  const { status, stdout, stderr } = await startPreloaded(t, listener.address, main, options).ended;
  assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  const lines = stdout.toString().split('\n');
  listener.said = lines.filter((line) => /^[[{"\d]/.test(line)).map((line) => JSON.parse(line));
  return listener.drained();
}
