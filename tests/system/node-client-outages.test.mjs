// A Node service keeps serving whatever becomes of the daemon, and counts what it drops exactly.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Program, request } from './support/client.mjs';
import { newUnixAddress, startDaemon } from './support/daemon.mjs';
import { scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { PATIENCE_MS } from './support/process.mjs';

const BUFFER_BYTES = 256 * 1024;
/** More than the buffer and the socket hold together. */
const FLOOD = 5000;

/** Answers /N by making N numbered spans, every other one async. */
async function service({ configure, span, stats }, { require, say, inputEnded }) {
  configure({ bufferBytes: 256 * 1024 });
  let made = 0;
  const server = require('node:http').createServer(async (request, response) => {
    for (let left = Number(request.url.slice(1)); left > 0; left--) {
      await span('work', { n: made++ }, left % 2 ? () => {} : async () => {});
    }
    response.end(JSON.stringify({ made, ...stats() }));
  });
  server.listen(0, '127.0.0.1', () => say(server.address().port));
  await inputEnded();
  server.close();
}

async function startService(t, address) {
  const program = new Program(t, address, service);
  const port = await program.hear();
  const make = async (count) => JSON.parse(await request(port, `/${count}`));
  return {
    make,
    exit: () => program.exit(),
    async overflow() {
      const before = await make(0);
      const after = await make(FLOOD);
      assert.ok(after.dropped > before.dropped && after.bufferedBytes <= BUFFER_BYTES);
    },
    async drain() {
      for (const deadline = Date.now() + PATIENCE_MS; (await make(0)).bufferedBytes;) {
        assert.ok(Date.now() < deadline, 'the buffer never emptied');
        await sleep(20);
      }
    },
  };
}

/** Each span that was made is in the files once and whole, or is counted there as lost. */
async function assertAccounted(t, running, daemon) {
  await running.drain();
  const { made, dropped } = await running.make(100);
  await running.exit();
  await inPerfetto(t, await daemon.stop(), (...traces) => {
    const slices = traces.flatMap((trace) => trace.slices);
    const numbers = new Set(slices.map(({ args }) => args.n));
    const lost = traces.reduce((sum, trace) => sum + trace.lost, 0);
    assert.deepEqual([slices.length, numbers.size], [made - dropped, made - dropped]);
    assert.equal(lost, dropped);
    assert.ok(numbers.has(BigInt(made - 1)));
    assert.ok(slices.every(({ dur, args }) => dur >= 0n && !args['traced.continues']));
  });
}

test('the daemon is absent at first', async (t) => {
  const address = newUnixAddress();
  const running = await startService(t, address);
  await running.overflow();
  assert.equal((await running.make(0)).connected, false);
  await assertAccounted(t, running, await startDaemon(t, { listen: [address] }));
});

test('the daemon is frozen for a while', async (t) => {
  const daemon = await startDaemon(t);
  const running = await startService(t, daemon.address);
  await running.make(100);
  await running.drain();
  daemon.process.kill('SIGSTOP');
  await running.overflow();
  await running.overflow();
  daemon.process.kill('SIGCONT');
  await assertAccounted(t, running, daemon);
});

test('the daemon restarts under load', async (t) => {
  const options = { listen: [newUnixAddress()], out: path.join(scratchDir(), 'out') };
  let daemon = await startDaemon(t, options);
  const running = await startService(t, daemon.address);
  for (let round = 0; round < 2; round++) {
    let stopped = false;
    const load = (async () => {
      for (let i = 0; i < 30 && !stopped; i++) await running.make(200).then(() => sleep(2));
    })();
    await sleep(20);
    await daemon.stop();
    stopped = true;
    await load;
    await running.overflow();
    daemon = await startDaemon(t, options);
    await running.drain();
  }
  await assertAccounted(t, running, daemon);
});

test('the service ends by itself with the daemon absent, frozen or misspelled', async (t) => {
  const daemon = await startDaemon(t);
  daemon.process.kill('SIGSTOP');
  const main = (client, { say }) => {
    client.traceHttp();
    client.traceRuntime();
    client.profile.start();
    client.span('hung', () => new Promise(() => {}));
    for (let i = 0; i < 100_000; i++) client.span('work', () => {});
    say(client.stats());
  };
  for (const address of [newUnixAddress(), daemon.address, 'tcp:127.0.0.1:99999']) {
    const program = new Program(t, address, main);
    assert.ok((await program.hear()).dropped > 0);
    await program.exit();
  }
  assert.equal(daemon.status, undefined, 'it did not end only because the daemon did');
});

test("with no address, it finds the user's own daemon", async (t) => {
  const runtimeDir = scratchDir();
  fs.mkdirSync(path.join(runtimeDir, 'traced'), { mode: 0o700 });
  const daemon = await startDaemon(t, { listen: [`unix:${runtimeDir}/traced/events.sock`] });
  const wrapper = ['env', '-u', 'TRACED_SOCKET', `XDG_RUNTIME_DIR=${runtimeDir}`];
  await new Program(t, '', ({ instant }) => instant('found'), { wrapper }).exit();
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) =>
    assert.equal(slices[0].name, 'found'),
  );
});
