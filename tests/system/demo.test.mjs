// The demo tells its story: a basket was slow since another request held the event loop.

import assert from 'node:assert/strict';
import path from 'node:path';
import test from 'node:test';
import { convertFiles } from './support/cli.mjs';
import { NODES } from './support/node.mjs';
import { ROOT, scratchDir, TRACED } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { run } from './support/process.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const SLOW_FUNCTION = 'findRepeatCustomers';
/** One and a half of the intervals between samples. */
const TOLERANCE_NS = 15_000_000n;

const endOf = ({ ts, dur }) => ts + dur;

for (const { file, version } of NODES) {
  test(`Node ${version}: the demo blames the report, and both viewers bear it out`, async (t) => {
    const args = [path.join(ROOT, 'demo/main.mjs'), TRACED, path.join(scratchDir(), 'demo')];
    const { status, stdout, stderr } = await run(file, args);
    assert.equal(status, 0, stderr);
    const story = stdout.toString();
    assert.match(story, /^GET \/basket\/:id in shop took /m);
    assert.match(story, /blocked .*POST \/report .*findRepeatCustomers, \S*shop\.mjs:18/);
    assert.match(story, /wait .*12 calls .*GET \/stock\/:id.* stock/);

    const [, traces, id] = /^\$ \S+ open (\S+) --trace (\w+)$/m.exec(story);
    await inPerfetto(t, await convertFiles([traces, '--trace', id]), ({ slices }) => {
      const calls = slices.filter(({ process }) => process === 'stock');
      assert.equal(calls.filter(({ name }) => name === 'GET /stock/:id').length, 12);
    });

    const all = await convertFiles([traces]);
    await inPerfetto(t, all, ({ slices, samples }) => {
      const requests = slices.filter(
        ({ process, args }) => process === 'shop' && args.span_kind === 'server',
      );
      assert.equal(requests.length, Number(/(\d+) requests were/.exec(story)[1]));
      const report = requests.find(({ name }) => name === 'POST /report');
      const work = samples().filter(({ frames }) => frames.includes(SLOW_FUNCTION));
      assert.ok(work.length > 0);
      for (const { ts } of work) {
        assert.ok(ts > report.ts - TOLERANCE_NS && ts < endOf(report) + TOLERANCE_NS);
      }
    });
    const { calls } = await readSpeedscope(all);
    assert.ok(calls.some(({ name }) => name === SLOW_FUNCTION));
  });
}
