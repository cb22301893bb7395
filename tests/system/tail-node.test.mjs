// With real Node processes, every tick is in exactly one file, and every file names its functions.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { tailedDir } from './support/daemon.mjs';
import { logTo, NODES, Service } from './support/node.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { readSpeedscope } from './support/speedscope.mjs';
import { ticksIn } from './support/v8-log.mjs';

const calling = (name) => (sample) => sample.frames.includes(name);

/** `segments` hold `ticks` samples in all, and each shows the function at its index in `busy`. */
async function assertProfiled(t, segments, ticks, busy, alsoInPerfetto) {
  await inPerfetto(t, segments, (...traces) => {
    const samples = traces.map((trace) => trace.samples());
    assert.equal(samples.flat().length, ticks);
    busy.forEach((name, i) => assert.ok(samples[i].some(calling(name)), `${name} in file ${i}`));
    alsoInPerfetto?.(samples.flat());
  });
  for (const [i, name] of busy.entries()) {
    const { calls } = await readSpeedscope(segments[i]);
    assert.ok(
      calls.some((call) => call.name === name),
      `${name} in file ${i}`,
    );
  }
}

const TWICE = ['onMainThread', 'onMainThread'];

for (const { file: node, version } of NODES) {
  function startService(t, flags) {
    const service = new Service(node, flags);
    t.after(() => service.kill());
    return service;
  }

  test(`Node ${version}: workers are threads of the process, on the wall clock`, async (t) => {
    const logs = tailedDir(t);
    const daemon = await logs.start();
    const began = Date.now();
    const service = startService(t, [`--logfile=${logs.file('v8.log')}`]);

    // A later worker may take over the file of a dead one, so each is counted as it ends.
    const isolates = () => fs.readdirSync(logs.dir).map(logs.file);
    await service.perform('nothing');
    const [mainLog] = isolates();
    let workerTicks = 0;
    for (let i = 0; i < 2; i++) {
      await service.perform('worker');
      const newest = isolates()
        .filter((log) => log !== mainLog)
        .sort((a, b) => fs.statSync(b).mtimeMs - fs.statSync(a).mtimeMs)[0];
      workerTicks += ticksIn(newest);
      await daemon.rotate();
    }
    await service.perform('spin');
    await service.exit();

    const busy = ['inWorker', 'inWorker', 'onMainThread'];
    const { pid } = service.process;
    await assertProfiled(t, await daemon.stop(), workerTicks + ticksIn(mainLog), busy, (all) => {
      assert.deepEqual(new Set(all.map((sample) => sample.pid)), new Set([pid]));
      const main = all.find(calling('onMainThread'));
      const worker = all.findLast(calling('inWorker'));
      assert.equal(main.tid, pid);
      assert.match(worker.thread, /^worker 0x/);
      const ms = Number(main.ts / 1_000_000n);
      assert.ok(began < ms && ms < Date.now(), `a sample at ${ms}, in a run from ${began}`);
    });
  });

  for (const daemonIs of ['up', 'down']) {
    test(`Node ${version}: a rerun on the same path, with the daemon ${daemonIs}`, async (t) => {
      const logs = tailedDir(t);
      const log = logs.file('v8.log');
      async function runOnce(...commands) {
        const service = startService(t, logTo(log));
        for (const command of commands) await service.perform(command);
        await service.exit();
        return ticksIn(log);
      }

      let daemon = await logs.start();
      let ticks = await runOnce('spin');
      await (daemonIs === 'up' ? daemon.rotate() : daemon.stop());
      ticks += await runOnce('native', 'spin');
      if (daemonIs === 'down') daemon = await logs.start();
      await assertProfiled(t, await daemon.stop(), ticks, ['onMainThread', 'inNativeCode']);
    });
  }

  test(`Node ${version}: a killed process loses no tick`, async (t) => {
    const logs = tailedDir(t);
    const daemon = await logs.start();
    const service = startService(t, logTo(logs.file('v8.log')));
    await service.perform('spin');
    await daemon.rotate();
    await service.perform('spin');
    await service.kill();
    await assertProfiled(t, await daemon.stop(), ticksIn(logs.file('v8.log')), TWICE);
  });

  for (const signal of ['SIGTERM', 'SIGKILL']) {
    test(`Node ${version}: the daemon restarts after ${signal} while the process works`, async (t) => {
      const logs = tailedDir(t);
      const daemon = await logs.start();
      const service = startService(t, logTo(logs.file('v8.log')));
      await service.perform('spin');
      await daemon.rotate();

      const working = service.perform('spin');
      daemon.process.kill(signal);
      await Promise.all([working, daemon.ended]);
      const next = await logs.start();
      await service.perform('spin');
      await service.exit();

      const segments = await next.stop();
      await assertProfiled(t, segments, ticksIn(logs.file('v8.log')), ['onMainThread']);
      const { calls } = await readSpeedscope(segments.at(-1));
      assert.ok(calls.some(({ name }) => name === 'onMainThread'));
    });
  }
}
