// Where and when the Node preload records, and how it is switched.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { named, names } from './support/assertions.mjs';
import { CLIENT } from './support/client.mjs';
import { newUnixAddress, startDaemon } from './support/daemon.mjs';
import { NODES } from './support/node.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Listener, REGISTER, runPreloaded, startPreloaded } from './support/preloaded.mjs';
import { run, until } from './support/process.mjs';

const CLUSTERED = `import cluster from 'node:cluster';
import http from 'node:http';
import { isMainThread, Worker } from 'node:worker_threads';
const role = cluster.isWorker ? 'child' : isMainThread ? 'main' : 'worker';
if (role === 'main') {
  cluster.fork();
  new Worker(new URL(import.meta.url));
}
const server = http.createServer((_, response) => response.end()).listen(0, '127.0.0.1', () => {
  const to = { host: '127.0.0.1', port: server.address().port, path: '/' + role, agent: false };
  http.get(to, (response) => response.resume().on('end', () => server.close(() => cluster.worker?.disconnect())));
});`;

for (const { file: node, version } of NODES) {
  test(`Node ${version}: NODE_OPTIONS records a module, its cluster and its worker`, async (t) => {
    const daemon = await startDaemon(t);
    const script = scratchFile(CLUSTERED, 'app.mjs');
    fs.writeFileSync(path.join(path.dirname(script), 'package.json'), '{"name":"shop"}');
    const env = { TRACED_SOCKET: daemon.address, NODE_OPTIONS: `--import ${REGISTER}` };
    const { status, stderr } = await run(node, [script], { env });
    assert.deepEqual([status, stderr], [0, '']);
    await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices, lost }) => {
      const served = slices.filter(({ args }) => args.span_kind === 'server');
      assert.deepEqual(names(served).sort(), ['GET /child', 'GET /main', 'GET /worker']);
      assert.ok(served.every(({ process }) => process.startsWith('shop')));
      assert.equal(lost, 0);
    });
  });
}

test('with no daemon it records nothing, and it starts when one comes', async (t) => {
  const address = newUnixAddress();
  const main = async ({ require, client, listen, serve, ask, say, sleep }) => {
    const net = require('node:net');
    const echo = net.createServer((socket) => socket.pipe(socket));
    const pooled = net.connect(await listen(echo), '127.0.0.1');
    const port = await serve((_, response) => pooled.once('data', () => response.end()).write('?'));
    await ask(port, '/early');
    say(client().stats());
    while (!client().stats().connected) await sleep(20);
    await ask(port, '/late');
  };
  const program = startPreloaded(t, address, main, { env: { OTEL_SERVICE_NAME: 'named' } });
  const stats = await new Promise((resolve) => program.process.stdout.once('data', resolve));
  assert.deepEqual(JSON.parse(stats), { connected: false, bufferedBytes: 0, dropped: 0 });
  const listener = new Listener(t, address);
  assert.equal((await program.ended).status, 0, program.stderr);
  assert.deepEqual(names((await listener.drained()).spans), ['GET /late']);
  assert.equal(listener.waitsOf(listener.spans[0]).at(-1).on, 'socket');
  assert.equal(named(listener.events, 'process_name').args.name, 'named');
});

test('a TCP address that refuses counts as no daemon', async (t) => {
  const main = async ({ client, serve, say, sleep, ask }) => {
    const port = await serve((_, response) => response.end(say([client().traceId()])));
    await ask(port, '/');
    await sleep(1100);
    await ask(port, '/');
  };
  const { stdout } = await startPreloaded(t, 'tcp:127.0.0.1:1', main).ended;
  assert.match(stdout.toString(), /^\["[\da-f]{32}"\]\n\[null\]\n$/);
});

test("in pm2's cluster mode it reads the variables that pm2 has yet to unpack", async (t) => {
  const listener = new Listener(t);
  const pm_exec_path = scratchFile('{"name":"shop"}', 'package.json');
  const pm2_env = JSON.stringify({ pm_exec_path, TRACED_SOCKET: listener.address });
  const env = { pm2_env, TRACED_SOCKET: newUnixAddress() };
  await run(process.execPath, ['-r', REGISTER, scratchFile('', 'ProcessContainer.js')], { env });
  assert.equal(named((await listener.drained()).events, 'process_name').args.name, 'shop');
});

test('the API switches sampling off and on', async (t) => {
  const sent = await runPreloaded(t, async ({ client, spin }) => {
    spin('first', 30);
    client().profile.stop();
    spin('unseen', 30);
    client().profile.start();
    spin('last', 30);
  });
  const has = (name) => sent.samples.some(({ frames }) => frames.includes(name));
  assert.deepEqual(['first', 'unseen', 'last'].map(has), [true, false, true]);
});

test('a file beside the socket switches sampling, and a wrong setting is named', async (t) => {
  const listener = new Listener(t);
  const file = path.join(path.dirname(listener.address.slice('unix:'.length)), 'node.json');
  fs.writeFileSync(file, '\ufeff{"sampling": false}');
  const main = async ({ spin, sleep, say }) => {
    spin('unseen', 30);
    for (say(1); ; await sleep(20)) spin('seen', 5);
  };
  const program = startPreloaded(t, listener.address, main, { env: { OTEL_SERVICE_NAME: 'a' } });
  await new Promise((resolve) => program.process.stdout.once('data', resolve));
  const services = { a: { sampling: true, sample_interval_us: 'soon' }, b: { sampling: false } };
  fs.writeFileSync(file, JSON.stringify({ sampling: false, services }));
  const has = (name) => listener.samples.some(({ frames }) => frames.includes(name));
  await until(
    () => has('seen'),
    () => 'samples',
  );
  assert.ok(!has('unseen'));
  assert.match(program.stderr, /^traced-client: \S+node\.json: sample_interval_us must be .*\n$/);
});

test('under Bun or Deno it says once that it cannot work', async () => {
  for (const [key, name] of Object.entries({ bun: 'Bun', deno: 'Deno' })) {
    const script = `process.versions.${key} = '1.0.0';
      require(${JSON.stringify(REGISTER)});
      const { profile, traceHttp } = require(${JSON.stringify(CLIENT)});
      traceHttp();
      console.log(String(profile.start()));`;
    const env = { TRACED_SOCKET: path.join(scratchDir(), 'none') };
    const { stdout, stderr } = await run(process.execPath, ['-e', script], { env });
    assert.equal(stdout.toString(), 'false\n');
    assert.match(stderr, new RegExp(`^traced-client: .* under ${name};.*\\n$`));
  }
});

test('a program that is started through a link still runs from its real path', async (t) => {
  const file = scratchFile('console.log(__filename);', 'main.cjs');
  const link = `${scratchDir()}/current`;
  fs.symlinkSync(path.dirname(file), link);
  const env = { TRACED_SOCKET: new Listener(t).address, TRACED_SAMPLING: 'off' };
  const { stdout } = await run(process.execPath, ['--require', REGISTER, `${link}/main.cjs`], {
    env,
  });
  assert.equal(stdout.toString().trim(), fs.realpathSync(file));
});
