// A worker's spans arrive, whatever it does after them.

import assert from 'node:assert/strict';
import test from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { named, names } from './support/assertions.mjs';
import { CLIENT, Program } from './support/client.mjs';
import { ANY_TCP_PORT, newUnixAddress, startDaemon } from './support/daemon.mjs';
import { freePort } from './support/ports.mjs';
import { NODES } from './support/node.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { run } from './support/process.mjs';

/** The main thread does not load the client, and no worker's event loop ever turns. */
function pool(client, counts) {
  const { Worker, isMainThread, parentPort, workerData } = require('node:worker_threads');
  if (isMainThread) {
    const ready = Object.keys(counts).map((name) => {
      const worker = new Worker(process.argv[1], { workerData: name });
      return new Promise((resolve) => worker.on('message', () => resolve(worker)));
    });
    Promise.all(ready).then(([first, ...rest]) => {
      for (const worker of rest) worker.unref();
      first.terminate();
    });
    return;
  }
  const { span } = require(client);
  function work() {
    for (let i = 0; i < counts[workerData]; i++) span(workerData, { i }, () => {});
    parentPort.postMessage('done');
    while (workerData === 'busy');
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  }
  if (workerData === 'nested') span('never ends', work);
  else work();
}

for (const { file: node, version } of NODES) {
  for (const [kind, address] of Object.entries({ Unix: newUnixAddress(), TCP: ANY_TCP_PORT })) {
    test(`Node ${version}, ${kind}: a worker that waits or is ended loses no span`, async (t) => {
      // The last is more than the socket holds.
      const counts = { terminated: 50, waiting: 50, busy: 50, nested: 50, many: 1000 };
      const daemon = await startDaemon(t, { listen: [address] });
      const source = `(${pool})(${JSON.stringify(CLIENT)}, ${JSON.stringify(counts)})`;
      const env = { TRACED_SOCKET: daemon.address };
      const { status, stderr } = await run(node, [scratchFile(source, 'pool.cjs')], { env });
      assert.deepEqual([status, stderr], [0, '']);
      await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
        const found = {};
        for (const { name } of slices) found[name] = (found[name] ?? 0) + 1;
        assert.deepEqual(found, counts);
      });
    });
  }
}

test('a worker that was blocked while the daemon restarted sends its next span', async (t) => {
  const main = async ({ span }, { require, say, inputEnded }) => {
    const { once } = require('node:events');
    const { Worker, isMainThread, parentPort, workerData } = require('node:worker_threads');
    if (!isMainThread) {
      for (const [i, name] of ['before', 'after'].entries()) {
        span(name, () => {});
        parentPort.postMessage(name);
        Atomics.wait(workerData, 0, i);
      }
      return;
    }
    const turn = new Int32Array(new SharedArrayBuffer(4));
    const worker = new Worker(process.argv[1], { workerData: turn });
    say(await once(worker, 'message'));
    await inputEnded();
    turn[0] = 1;
    Atomics.notify(turn, 0);
    await once(worker, 'message');
    await worker.terminate();
  };
  for (const address of [newUnixAddress(), `tcp:127.0.0.1:${await freePort()}`]) {
    const first = await startDaemon(t, { listen: [address] });
    const program = new Program(t, address, main);
    await program.hear();
    await first.stop();
    const second = await startDaemon(t, { listen: [address] });
    await sleep(250); // The client connects no more often than this.
    await program.exit();
    await inPerfetto(t, await second.stopWithOneSegment(), ({ slices }) =>
      assert.deepEqual(names(slices), ['after']),
    );
  }
});

test("a worker's trees lie where the main thread's would", async (t) => {
  const daemon = await startDaemon(t);
  const main = async ({ span }, { require, sleep }) => {
    const { Worker, isMainThread } = require('node:worker_threads');
    if (isMainThread) return new Worker(process.argv[1]);
    span('sync', () => span('in sync', () => {}));
    await span('async', async () => span('in async', () => {}) ?? (await sleep(1)));
    for (const i of [1, 2]) {
      await span('promise', () => span(`in promise ${i}`, () => {}) ?? sleep(1));
    }
  };
  await new Program(t, daemon.address, main).exit();
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
    const inner = ['in sync', 'in async', 'in promise 2'].map((name) => named(slices, name));
    assert.deepEqual(
      inner.map(({ depth }) => depth),
      [1, 1, 1],
    );
    assert.equal(inner[0].thread, 'worker 1');
  });
});

test('a worker goes on while the daemon is frozen or absent, and counts its drops', async (t) => {
  const daemon = await startDaemon(t);
  daemon.process.kill('SIGSTOP');
  const main = ({ span, stats }, { require, say }) => {
    const { Worker, isMainThread } = require('node:worker_threads');
    if (isMainThread) return new Worker(process.argv[1]);
    for (let i = 0; i < 100_000; i++) span('work', () => {});
    say(stats());
  };
  for (const address of [daemon.address, newUnixAddress()]) {
    const program = new Program(t, address, main);
    assert.ok((await program.hear()).dropped > 0);
    await program.exit();
  }
});
