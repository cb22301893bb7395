// The Node client's heap profiles, from a running service to `stats`, `top` and `diff`.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { ControlledDaemon } from './support/controlled.mjs';
import { newUnixAddress, startDaemon } from './support/daemon.mjs';
import { eventually } from './support/eventually.mjs';
import { succeed } from './support/formats.mjs';
import { ROOT, scratchDir, scratchFile } from './support/paths.mjs';
import { REGISTER } from './support/preloaded.mjs';
import { Child, run } from './support/process.mjs';

const CLIENT = JSON.stringify(path.dirname(REGISTER));
const tableOf = (report, type) =>
  [report, ...report.other_samples].find((it) => it.sample_type === type);

/** Resolves to the figures of a script that runs to its end. */
async function record(t, source, flags = [], env = {}) {
  const daemon = await startDaemon(t);
  const { status, stderr } = await run(process.execPath, [...flags, scratchFile(source, 'a.cjs')], {
    env: { TRACED_SOCKET: daemon.address, ...env },
  });
  assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  await daemon.stop();
  return JSON.parse((await succeed(['stats', '--json', daemon.out])).stdout);
}

describe('heap sampling', { concurrency: true }, () => {
  test('a leak is the first row of diff, once node.json has switched it on', async (t) => {
    const address = newUnixAddress();
    const daemon = new ControlledDaemon(t, scratchDir(), {
      listen: [address],
      outputs: [{ dir: 'out' }],
    });
    await daemon.untilListening();
    const service = new Child(
      process.execPath,
      ['--require', REGISTER, path.join(ROOT, 'tests/system/workloads/leaking.cjs')],
      { env: { TRACED_SOCKET: address } },
    );
    t.after(() => service.kill());
    const liveBytes = async () =>
      tableOf(JSON.parse(await daemon.ask('stats', '--json')), 'live_heap')?.sampled ?? 0;
    const settings = path.join(path.dirname(address.slice('unix:'.length)), 'node.json');

    await sleep(300);
    const start = new Date().toISOString();
    fs.writeFileSync(settings, '{"heap_sampling": true}');
    await eventually(async () => assert.ok((await liveBytes()) > 0));
    const middle = new Date().toISOString();
    await daemon.ask('flush');
    await sleep(3000);
    service.process.kill('SIGTERM');
    await service.ended;

    const windows = [
      '--before',
      `${start}..${middle}`,
      '--after',
      `${middle}..${new Date().toISOString()}`,
    ];
    const check = ({ changes: [first, ...rest] }) => {
      assert.deepEqual([first.name, first.measure], ['rememberSession', 'bytes']);
      assert.deepEqual(
        rest.filter(({ measure, name }) => measure === 'bytes' && /Garbage|spin/.test(name)),
        [],
      );
    };
    await eventually(async () => check(JSON.parse(await daemon.ask('diff', '--json', ...windows))));
    assert.match(await daemon.ask('top'), /LIVE HEAP\n.* MiB /);
    await daemon.stop();
    check(JSON.parse((await succeed(['diff', '--json', daemon.out, ...windows])).stdout));
  });

  test('the variable gives allocations with their garbage, and none of our frames', async (t) => {
    if (parseInt(process.versions.node, 10) < 20) return t.skip('needs Node 20');
    const source = `function churn() { for (let i = 0; i < 1000; i++) globalThis.last = new Array(8192).fill(i); }
      require(${CLIENT}).span('work', churn);`;
    const report = await record(t, source, ['--require', REGISTER], {
      TRACED_HEAP_SAMPLING: 'allocated',
    });
    const { functions } = tableOf(report, 'allocations');
    const share = functions.find(({ name }) => name === 'churn').total / (1000 * 8192 * 8);
    assert.ok(share > 0.85 && share < 1.15, `${share}`);
    assert.deepEqual(
      functions.filter(({ file }) => file.includes('clients/node')),
      [],
    );
  });

  test('the interface sends a profile that is too large without its outer callers', async (t) => {
    const source = `const { heapProfile } = require(${CLIENT});
      const kept = [];
      function keep() { kept.push(new Array(2048).fill(0)); }
      function down(depth) { return depth ? [down(depth - 1)] : keep(); }
      if (!heapProfile.start({ intervalBytes: 1024 })) process.exit(1);
      for (let i = 0; i < 400; i++) new Function('down', '(function f' + i + '() { down(60); })()')(down);
      heapProfile.stop();
      for (let i = 0; i < 400; i++) keep();`;
    const { functions } = tableOf(await record(t, source), 'live_heap');
    const share = functions.find(({ name }) => name === 'keep').total / (400 * 2048 * 8);
    assert.ok(share > 0.95 && share < 1.1, `${share}`);
  });
});
