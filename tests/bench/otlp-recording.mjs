// The OTLP requests of two real Node services under load, made on first use and kept in
// build/recordings/otlp. They name this host, its user and its paths.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { ROOT } from './paths.mjs';

const DIR = path.join(ROOT, 'build/recordings/otlp');
const MODULES = path.join(DIR, 'node_modules');
const PACKAGES = [
  'express@5',
  '@opentelemetry/api@1.9.1',
  '@opentelemetry/auto-instrumentations-node@0.81.2',
];
const SHOP_REQUESTS = 5000;
const CLIENTS = 8;
// Past the SDK's batch timer, so that the last request is an ordinary one.
const LAST_BATCH_MS = 6000;

async function startSink(dir) {
  let saved = 0;
  const sink = http.createServer(async (request, response) => {
    const [body, type] = [await buffer(request), request.headers['content-type']];
    const isJson = type === 'application/json';
    if (request.url === '/v1/traces') {
      fs.writeFileSync(
        path.join(dir, String(saved++).padStart(5, '0') + (isJson ? '.json' : '.pb')),
        body,
      );
    }
    response.setHeader('content-type', type).end(isJson ? '{}' : '');
  });
  await once(sink.listen(0, '127.0.0.1'), 'listening');
  return sink;
}

async function startService(sink, encoding, name, ...args) {
  const script = path.join(ROOT, 'tests/bench/otlp-service.cjs');
  // A copy beside the packages finds them, and not the checkout's own.
  fs.copyFileSync(script, path.join(DIR, 'service.cjs'));
  const child = spawn(
    process.execPath,
    [
      '--require',
      '@opentelemetry/auto-instrumentations-node/register',
      'service.cjs',
      name,
      ...args,
    ],
    {
      cwd: DIR,
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      env: {
        OTEL_SERVICE_NAME: name,
        OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${sink.address().port}`,
        OTEL_EXPORTER_OTLP_PROTOCOL: `http/${encoding}`,
        // The default list calls the metadata servers of clouds.
        OTEL_NODE_RESOURCE_DETECTORS: 'env,host,process',
        // The default drops spans on a busy machine.
        OTEL_BSP_MAX_QUEUE_SIZE: '65536',
      },
    },
  );
  const [port] = await Promise.race([once(child, 'message'), once(child, 'exit').then(() => [])]);
  if (!port) throw new Error(`${name} did not start`);
  return { child, port };
}

function routeOf(id) {
  if (id % 10 === 0) return { method: 'GET', path: '/health' };
  return id % 5 === 1
    ? { method: 'POST', path: `/order/${id}` }
    : { method: 'GET', path: `/item/${id}` };
}

async function goShopping(port) {
  const agent = new http.Agent({ keepAlive: true });
  const options = { host: '127.0.0.1', port, agent, headers: { 'user-agent': 'load/1.0' } };
  let next = 0;
  const client = async () => {
    while (next < SHOP_REQUESTS) {
      const [reply] = await once(
        http.request({ ...options, ...routeOf(next++) }).end(),
        'response',
      );
      await buffer(reply);
    }
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
  agent.destroy();
}

async function record(dir, encoding) {
  if (!fs.existsSync(MODULES)) {
    execFileSync('npm', ['install', '--ignore-scripts', '--prefix', DIR, ...PACKAGES], {
      stdio: ['ignore', 'ignore', 'inherit'],
    });
  }
  const sink = await startSink(dir);
  const stock = await startService(sink, encoding, 'stock');
  const shop = await startService(sink, encoding, 'shop', stock.port);
  await goShopping(shop.port);
  await sleep(LAST_BATCH_MS);
  for (const { child } of [shop, stock]) {
    child.disconnect();
    await once(child, 'exit');
  }
  sink.close();
  sink.closeAllConnections();
}

/** The files of some bodies in order, which `write(dir)` makes on first use. */
export async function recordedOnce(recording, write) {
  const dir = path.join(DIR, recording);
  if (!fs.existsSync(dir)) {
    console.error(`writing ${path.relative(ROOT, dir)}`);
    fs.rmSync(`${dir}.part`, { recursive: true, force: true });
    fs.mkdirSync(`${dir}.part`, { recursive: true });
    await write(`${dir}.part`);
    fs.renameSync(`${dir}.part`, dir);
  }
  return fs
    .readdirSync(dir)
    .filter((name) => /\.(pb|json)$/.test(name))
    .sort()
    .map((name) => path.join(dir, name));
}

/** The files of the bodies in `protobuf` or `json`, in order of arrival. */
export const otlpRecording = (encoding) => recordedOnce(encoding, (dir) => record(dir, encoding));
