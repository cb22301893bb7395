// A profile that the machine's own Firefox records, with no network.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { pathToFileURL } from 'node:url';
import { named } from './support/assertions.mjs';
import { convertFiles } from './support/cli.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { run } from './support/process.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

// Firefox's other processes end with the pid namespace.
const ISOLATED = ['--user', '--map-root-user', '--net', '--pid', '--kill-child', '--mount-proc'];
const fails = (command, ...args) => spawnSync(command, args).status !== 0;
const skip =
  (fails('sh', '-c', 'command -v firefox-esr') && 'needs firefox-esr') ||
  (fails('unshare', ...ISOLATED, 'true') && 'no network namespaces here');

const PAGE = `<script>
  function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
  const start = performance.now();
  while (performance.now() < start + 300) fib(20);
  performance.measure('sums', { start });
</script>`;

async function record() {
  const home = scratchDir();
  const file = path.join(home, 'recording.json');
  const page = pathToFileURL(scratchFile(PAGE, 'page.html')).href;
  const flags = [
    '--headless',
    '--profile',
    scratchDir(),
    '--screenshot',
    path.join(home, 'page.png'),
  ];
  const { status, stderr } = await run('unshare', [...ISOLATED, 'firefox-esr', ...flags, page], {
    env: {
      HOME: home,
      MOZ_PROFILER_STARTUP: '1',
      MOZ_PROFILER_STARTUP_INTERVAL: '10',
      MOZ_PROFILER_STARTUP_FILTERS: 'GeckoMain',
      MOZ_PROFILER_STARTUP_FEATURES: 'js,stackwalk',
      MOZ_PROFILER_SHUTDOWN: file,
    },
  });
  assert.equal(status, 0, stderr);
  return file;
}

const threadsOf = (profile) => [...profile.threads, ...profile.processes.flatMap(threadsOf)];

test('a fresh recording keeps every sample, and shows the page at work', { skip }, async (t) => {
  const file = await record();
  const threads = threadsOf(JSON.parse(fs.readFileSync(file, 'utf8')));
  const outputs = await convertFiles([file, '--strict']);

  await inPerfetto(t, outputs, ({ samples, slices }) => {
    const all = samples();
    for (const { pid, tid, samples } of threads) {
      const shown = all.filter((sample) => sample.pid === pid && sample.tid === tid);
      assert.equal(shown.length, samples.data.length, `samples of ${pid}/${tid}`);
    }

    // The marker and the samples of the subprocess are on one clock.
    const measure = named(
      slices.map((slice) => ({ ...slice, name: slice.args.name })),
      'sums',
    );
    const inFib = all.filter(({ leaf }) => leaf === 'fib');
    assert.notEqual(inFib.length, 0);
    const slack = 20_000_000n; // A page's clock is coarse on purpose.
    for (const { ts, file } of inFib) {
      assert.ok(ts > measure.ts - slack && ts < measure.ts + measure.dur + slack);
      assert.match(file, /page\.html$/);
    }
  });
  const { ofKind } = await readSpeedscope(outputs);
  assert.equal(ofKind('samples').filter(({ weights }) => weights.has('fib')).length, 1);
});
